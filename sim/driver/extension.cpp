// How the runtime sees the simulator: as a replacement driver.
#include "fastrpc/extension.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "sim/driver/counter_table.h"
#include "sim/driver/driver.h"
#include "sim/settings/settings.h"

namespace hexatile::sim {
namespace {

static_assert(uint32_t{fastrpc::kFlush} == kHostFlush && uint32_t{fastrpc::kInvalidate} == kHostInvalidate);

const char* intern(std::string_view text) {
  const std::scoped_lock lock(driver().mutex);
  return driver().intern(text);
}

Result<Options> read_options(std::span<const fastrpc::Variable> overrides) {
  Settings settings;
  for (const Setting& row : setting_rows()) {
    const std::string name = row.variable();
    const auto given = std::ranges::find(overrides, name, &fastrpc::Variable::name);
    const char* text = given != overrides.end() ? given->value : std::getenv(name.c_str());
    if (text == nullptr || trimmed(text).empty()) continue;
    if (const Status parsed = row.parse(text, settings); !parsed.ok())
      return Status::error("{}: {}", name, parsed.message());
  }
  return options_of(settings);
}

const char* configure(const fastrpc::Variable* overrides, size_t count, fastrpc::DriverInfo* info) try {
  const Result<Options> options = read_options({overrides, count});
  if (!options.ok()) return intern(options.status().message());
  const Config config{options->chip.c_str(), options->faults.c_str(), options->engine};
  *info = {.device_name = intern(fmt::format("simulated {} NPU", options->chip)),
           .detail = intern(name_of(options->engine)),
           .chip = intern(options->chip),
           .timeout_ms = default_timeout_ms(options->engine)};
  return hexatile_sim_configure(&config);
} catch (const std::bad_alloc&) {
  return "out of memory";
}

const char* fatal_error() {
  const char* rule = hexatile_sim_violation();
  return rule != nullptr ? intern(fmt::format("the simulator caught a bug: {}", rule)) : nullptr;
}

size_t read_counters(fastrpc::Counter* counters, size_t capacity) {
  Statistics statistics{};
  hexatile_sim_census(&statistics);
  std::vector<fastrpc::Counter> all;
  const std::scoped_lock lock(driver().mutex);
  for (const CounterInfo& counter : kCounterTable) {
    if (counter.field != nullptr) {
      all.push_back({counter.name, statistics.*counter.field});
    } else if (driver().engine != Engine::kNative) {
      all.push_back({counter.name, driver().host_ns / 1000});
    }
  }
  return std::copy_n(all.begin(), std::min(all.size(), capacity), counters) - counters;
}

constexpr fastrpc::Extension kExtension = {.configure = configure,
                                           .find_symbol = hexatile_sim_symbol,
                                           .maintain_cache = hexatile_sim_host_cache,
                                           .fatal_error = fatal_error,
                                           .read_counters = read_counters};

}  // namespace

HEXATILE_EXPORT const fastrpc::Extension* hexatile_driver_extension() noexcept { return &kExtension; }

}  // namespace hexatile::sim
