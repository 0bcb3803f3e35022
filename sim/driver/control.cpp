// The functions of sim/control.h.
#include <dlfcn.h>

#include <algorithm>

#include "sim/driver/driver.h"
#include "sim/settings/fault_list.h"

namespace hexatile::sim {
namespace {

bool any_session(const Driver& state) {
  return std::ranges::any_of(state.domains, [](const Domain& domain) { return domain.session != nullptr; });
}

void reset_history(Driver& state) {
  state.totals = {};
  state.fault_injected = false;
  state.host_ns = 0;
  state.violation = nullptr;
  if (!any_session(state)) state.domains = {};
}

Status configure(Driver& state, const Config& config) {
  const auto text = [](const char* maybe) { return std::string(maybe != nullptr ? maybe : ""); };
  const Chip* chip = find_chip(text(config.chip));
  if (chip == nullptr)
    return Status::error("unknown chip '{}': expected {}", text(config.chip), chip_names());
  const Result<Faults> faults = parse_faults(text(config.faults));
  if (!faults.ok()) return faults.status();
  if (chip == state.chip && text(config.faults) == state.fault_list && config.engine == state.engine &&
      text(config.program) == state.program) {
    return {};
  }
  if (any_session(state)) return Status::error("the simulator cannot change while a session is open");
  state.chip = chip;
  state.fault_list = text(config.faults);
  state.faults = *faults;
  state.engine = config.engine;
  state.program = text(config.program);
  reset_history(state);
  return {};
}

}  // namespace

extern "C" const char* hexatile_sim_configure(const Config* config) noexcept {
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  const Status status = configure(state, *config);
  return status.ok() ? nullptr : state.intern(status.message());
}

extern "C" void hexatile_sim_reset() noexcept {
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  if (!any_session(state)) state.chip = nullptr;
  reset_history(state);
}

extern "C" void* hexatile_sim_symbol(const char* name) noexcept {
  Driver& state = driver();
  {
    const std::scoped_lock lock(state.mutex);
    if (state.faults.lacks(name) ||
        (state.faults.no_queue != 0 && std::string_view(name).starts_with("dspqueue_"))) {
      return nullptr;
    }
  }
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&any_session), &self);
  static void* const library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return dlsym(library, name);
}

extern "C" const char* hexatile_sim_violation() noexcept {
  const std::scoped_lock lock(driver().mutex);
  return driver().violation;
}

extern "C" void hexatile_sim_census(Statistics* statistics) noexcept {
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  *statistics = state.totals;
  statistics->handles = state.handles.size();
  statistics->queues = state.queues.size();
  statistics->buffers = state.buffers.size();
  for (const auto& [data, buffer] : state.buffers) statistics->buffer_bytes += buffer->size();
  for (const Domain& domain : state.domains) {
    if (domain.session == nullptr) continue;
    const Channel& channel = domain.session->channel();
    statistics->mappings +=
        std::ranges::count_if(channel.buffer_table, [](const BufferEntry& entry) { return entry.fd != 0; });
    if (domain.ended) continue;
    ++statistics->processes;
    statistics->dsp_mappings += channel.report.live_mappings;
    add(*statistics, channel.report.counters);
  }
}

extern "C" void hexatile_sim_host_cache(const void* data, size_t bytes, uint32_t operations) noexcept {
  if (bytes == 0) return;
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  SharedBuffer* buffer = state.buffer_at(data, bytes);
  if (buffer == nullptr) {
    state.report_violation("the host maintains cache lines that are not inside one driver buffer");
    return;
  }
  const auto offset = static_cast<uint32_t>(static_cast<const std::byte*>(data) - buffer->data());
  state.maintain(*buffer, {offset, offset + static_cast<uint32_t>(bytes)}, operations);
}

}  // namespace hexatile::sim
