#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace hexatile::tool::doctor {

enum class Verdict : uint8_t {
  kOk,
  kWarning,  // the NPU works, but through a fall-back or against an assumption
  kFailed,
  kUnknown,  // the probe ran, but has no answer on this machine
  kSkipped,
};

struct Finding {
  Verdict verdict = Verdict::kOk;
  std::string detail;
  std::map<std::string, double> figures;
  std::string fix;  // if this is empty, a warning or a failure gets the probe's fix
};

// A figure of the probe `queue`. When it is 0, later probes do not wait for a queue again.
inline constexpr const char* kQueueIsUsable = "queue_is_usable";

class ProbeContext;

// One test, which runs in its own process. An exception is a failure.
struct Probe {
  std::string name;
  std::vector<std::string> needs;  // earlier probes that must have passed
  std::string question;
  std::string fix;
  std::function<Finding(ProbeContext&)> run;
};

using Probes = std::vector<Probe>;

struct Step {
  std::string name;
  Probes probes;
};

// The steps in the order in which they run.
std::span<const Step> steps();

Probes detection_probes();
Probes driver_probes();
Probes session_probes();
Probes transport_probes();
Probes memory_probes();
Probes self_test_probes();
Probes matmul_probes();
Probes attention_probes();
Probes row_probes();
Probes rate_probes();
Probes limit_probes();
Probes sharing_probes();
Probes recovery_probes();
Probes plugin_probes();

}  // namespace hexatile::tool::doctor
