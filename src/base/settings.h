#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"

namespace hexatile {

enum class Compute : uint8_t { kAuto, kNpu, kHybrid, kCpu };
enum class SimEngine : uint8_t { kNative, kQemu };

// Where one phase of hybrid execution runs.
struct Placement {
  enum class Kind : uint8_t { kAuto, kNpu, kCpu, kBoth } kind = Kind::kAuto;
  uint32_t npu_percent = 0;  // with kBoth, the NPU's share of each matmul's rows; 0 to go by speed
};

struct Settings {
  Compute compute = Compute::kAuto;
  std::string simulate;  // a chip's name, or empty for real hardware
  SimEngine sim_engine = SimEngine::kNative;
  std::string sim_fault;  // a comma list
  uint32_t sessions = 0;  // 0 is "auto"
  // Windows are mapped whole, so smaller ones waste less when they take turns. Some drivers allocate no more.
  uint32_t window_kib = 256 * 1024;
  uint32_t timeout_ms = 10'000;
  std::string cpu_kernels;  // empty for the best that this CPU runs
  std::string decline;      // a comma list of ggml's ops
  Placement prefill;
  Placement decode;
  std::string stats;    // path
  std::string profile;  // path
};

// One row yields the flag (--NAME), the variable (HEXATILE_NAME), the help and the documentation.
struct Setting {
  std::string_view name;
  std::string_view help;
  std::function<std::string()> values;  // what it accepts, in words
  std::function<Status(std::string_view text, Settings&)> parse;

  std::string variable() const;
};

std::span<const Setting> setting_table();

// Reads every HEXATILE_* variable. A wrong value is an error that lists the right ones.
Result<Settings> settings_from_environment();

}  // namespace hexatile
