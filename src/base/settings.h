#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/precision.h"
#include "base/status.h"

namespace hexatile {

enum class Compute : uint8_t { kAuto, kNpu, kHybrid, kCpu };

inline constexpr uint32_t kMaxSessions = 16;
inline constexpr uint32_t kDefaultTimeoutMs = 10'000;

// A library beside the plugin that is loaded instead of the FastRPC driver when `variable` is set: see
// fastrpc/extension.h. The build names it.
struct ReplacementDriver {
  const char* variable;
  const char* library;
  const char* title;  // for messages
};
extern const ReplacementDriver kReplacementDriver;

// Values for the replacement driver's variables, by name.
using DriverOptions = std::map<std::string, std::string>;

// Where one phase of hybrid execution runs.
struct Placement {
  enum class Kind : uint8_t { kAuto, kNpu, kCpu, kBoth } kind = Kind::kAuto;
  uint32_t npu_percent = 0;  // with kBoth, the NPU's share of each matmul's rows; 0 to go by speed
};

struct Settings {
  Compute compute = Compute::kAuto;
  DriverOptions driver_options;
  uint32_t sessions = 0;  // 0 is "auto"
  // Buffers are mapped whole, so smaller ones use the address space better. Some drivers allocate no more.
  uint32_t window_kib = 256 * 1024;
  std::optional<uint32_t> timeout_ms;  // unset for the driver's default
  std::string cpu_kernels;             // empty for the best that this CPU runs
  std::string decline;                 // a comma list of ggml's ops
  Placement prefill;
  Placement decode;
  std::string stats;      // path
  std::string profile;    // path
  std::string dump_plan;  // path
  Precision precision = Precision::kAuto;
};

// What a shell offers as an option's value.
struct Completions {
  std::vector<std::string> words;
  bool is_list = false;  // several words may be joined by commas
  bool is_path = false;
};

// One row yields the flag (--NAME), the variable (HEXATILE_NAME), the help and the documentation.
struct Setting {
  std::string_view name;
  std::string_view help;
  std::function<std::string()> values;  // what it accepts, in words
  std::function<Status(std::string_view text, Settings&)> parse;
  Completions completions{};

  std::string variable() const;
};

std::span<const Setting> setting_table();

// The error for a value that a setting does not accept.
Status wrong_value(std::string_view text, std::string_view accepted);

// Reads the table's variables. A wrong value is an error that lists the right ones.
Result<Settings> settings_from_environment(std::span<const Setting> table = setting_table());

}  // namespace hexatile
