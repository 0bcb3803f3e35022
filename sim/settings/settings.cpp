#include "sim/settings/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"
#include "chips/names.h"
#include "sim/settings/fault_list.h"

namespace hexatile::sim {
namespace {

constexpr const char* kChipVariable = "HEXATILE_SIMULATE";
constexpr const char* kEngineVariable = "HEXATILE_SIM_ENGINE";
constexpr const char* kFaultVariable = "HEXATILE_SIM_FAULT";

// In the order of the enum.
constexpr std::array<std::string_view, 3> kEngineNames = {"native", "qemu", "emulator"};

// The emulator is orders of magnitude slower than a chip.
constexpr uint32_t kEmulatedTimeoutMs = 120'000;

std::string engine_names() {
  return fmt::format("{} (default), {}", kEngineNames[0],
                     fmt::join(std::span(kEngineNames).subspan(1), ", "));
}

Status parse_chip(std::string_view text, Settings& settings) {
  const Chip* chip = find_chip_by_any_name(text);
  if (chip == nullptr) return wrong_value(text, chip_names());
  settings.driver_options[kChipVariable] = chip->name;
  return {};
}

Status parse_engine(std::string_view text, Settings& settings) {
  const auto* const name = std::ranges::find(kEngineNames, lower_case(trimmed(text)));
  if (name == kEngineNames.end()) return wrong_value(text, engine_names());
  settings.driver_options[kEngineVariable] = *name;
  return {};
}

Status parse_fault_list(std::string_view text, Settings& settings) {
  if (const Result<Faults> faults = parse_faults(text); !faults.ok()) return faults.status();
  settings.driver_options[kFaultVariable] = trimmed(text);
  return {};
}

Completions chip_completions() {
  Completions chips;
  for (const Chip& chip : kChips) chips.words.emplace_back(chip.name);
  return chips;
}

Completions fault_completions() {
  Completions faults{.is_list = true};
  for (const FaultKind& kind : fault_kinds()) {
    const bool needs_value = !kind.argument.empty() && kind.argument.front() != '[';
    faults.words.push_back(fmt::format("{}{}", kind.name, needs_value ? "=" : ""));
  }
  return faults;
}

}  // namespace

DriverOptions driver_options(const Options& options) {
  if (options.chip.empty()) return {};
  return {{kChipVariable, options.chip},
          {kEngineVariable, std::string(name_of(options.engine))},
          {kFaultVariable, options.faults}};
}

Options options_of(const Settings& settings) {
  DriverOptions values = settings.driver_options;
  const size_t engine = std::ranges::find(kEngineNames, values[kEngineVariable]) - kEngineNames.begin();
  return {values[kChipVariable], values[kFaultVariable],
          engine < kEngineNames.size() ? static_cast<Engine>(engine) : Engine::kNative};
}

std::string_view name_of(Engine engine) { return kEngineNames[static_cast<size_t>(engine)]; }

std::string unit_trace_path(std::string_view profile, uint32_t session) {
  return fmt::format("{}.units{}.json", profile, session);
}

uint32_t default_timeout_ms(Engine engine) {
  return engine == Engine::kNative ? kDefaultTimeoutMs : kEmulatedTimeoutMs;
}

std::span<const Setting> setting_rows() {
  static const std::array<Setting, 3> rows = {{
      {"simulate", "Simulate this chip's NPU", chip_names, parse_chip, chip_completions()},
      {"sim-engine",
       "How the simulator runs the device program. All but native raise the time-out to 120 s",
       engine_names,
       parse_engine,
       {{kEngineNames.begin(), kEngineNames.end()}}},
      {"sim-fault", "Faults for the simulator to inject", [] { return "a comma list of " + fault_names(); },
       parse_fault_list, fault_completions()},
  }};
  return rows;
}

std::span<const Setting> full_setting_table() {
  static const std::vector<Setting> table = [] {
    std::vector<Setting> rows(setting_table().begin(), setting_table().end());
    rows.insert(rows.end(), setting_rows().begin(), setting_rows().end());
    return rows;
  }();
  return table;
}

Result<Settings> full_settings_from_environment() {
  Result<Settings> settings = settings_from_environment(full_setting_table());
  if (settings.ok() && !settings->timeout_ms)
    settings->timeout_ms = default_timeout_ms(options_of(*settings).engine);
  return settings;
}

}  // namespace hexatile::sim
