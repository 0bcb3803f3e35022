#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/settings.h"
#include "sim/control.h"

// --simulate, --sim-engine and --sim-fault. Their values travel in Settings::driver_options.
namespace hexatile::sim {

struct Options {
  std::string chip;    // empty for real hardware
  std::string faults;  // a comma list
  Engine engine = Engine::kNative;
};

DriverOptions driver_options(const Options& options);
Options options_of(const Settings& settings);
inline bool is_simulated(const Settings& settings) { return !options_of(settings).chip.empty(); }

// Whether the NPU is emulated, and so has a clock.
inline bool is_clocked(const Settings& settings) {
  return is_simulated(settings) && options_of(settings).engine != Engine::kNative;
}

std::string_view name_of(Engine engine);
uint32_t default_timeout_ms(Engine engine);

// Where the emulator writes a session's units and threads when the plugin writes its commands to `profile`.
std::string unit_trace_path(std::string_view profile, uint32_t session);

// The simulator's own settings, and the plugin's followed by those.
std::span<const Setting> setting_rows();
std::span<const Setting> full_setting_table();

// Reads the variables of the full table. The result always has a time-out.
Result<Settings> full_settings_from_environment();

}  // namespace hexatile::sim
