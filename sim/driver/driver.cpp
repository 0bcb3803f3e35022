#include "sim/driver/driver.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/log.h"

namespace hexatile::sim {

// Never destroyed: a host may close its sessions from its own static destructors.
Driver& driver() {
  static auto* instance = new Driver;
  return *instance;
}

void add(Counters& total, const Counters& more) {
  using Words = std::array<uint64_t, sizeof(Counters) / sizeof(uint64_t)>;
  auto sum = std::bit_cast<Words>(total);
  const auto terms = std::bit_cast<Words>(more);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += terms[i];
  total = std::bit_cast<Counters>(sum);
}

units::Setup Driver::setup_for(const Domain& domain, uint32_t library_version) const {
  units::Setup setup{
      .faults = faults,
      .chip = static_cast<uint32_t>(chip - kChips.data()),
      .chip_version = chip->version,
      .library_version = library_version,
      .hvx_units = hvx_units(),
      .vtcm_bytes = vtcm_bytes(),
      .address_space_bytes =
          faults.address_space_kib != 0 ? faults.address_space_kib * kKiB : chip->address_space_mib * kMiB,
      .rpc_stack_bytes = domain.rpc_stack_bytes,
      .lock_owner = units::Dram::Lock::kHost + 1 + static_cast<uint32_t>(&domain - domains.data())};
  if (fault_injected && faults.repeat == 0) {
    Faults& left = setup.faults;
    left.die_after = left.hang_after = left.die_in_command = left.hang_in_command = Faults::kNever;
    left.die_in_hmx = left.hang_in_hmx = left.vtcm_kept = 0;
  }
  return setup;
}

bool Driver::is_wedged() const {
  return faults.wedge != 0 && std::ranges::any_of(domains, [](const Domain& domain) {
           return domain.session != nullptr && !domain.ended &&
                  load(domain.session->channel().report.fault_injected) != 0;
         });
}

bool Driver::is_in_use(const Domain& domain) const {
  return std::ranges::any_of(handles, [&](const auto& entry) { return entry.second.domain == &domain; }) ||
         std::ranges::any_of(queues, [&](const auto& entry) { return entry.second->domain == &domain; });
}

Domain* Driver::domain_at(int id) {
  for (uint32_t session = 0; chip != nullptr && session < kDomainCount; ++session) {
    if (effective_domain(session) == id) return &domains[session];
  }
  return nullptr;
}

SharedBuffer* Driver::buffer_at(const void* data, size_t bytes) {
  const auto after = buffers.upper_bound(static_cast<const std::byte*>(data));
  if (after == buffers.begin()) return nullptr;
  SharedBuffer& buffer = *std::prev(after)->second;
  const size_t offset = units::address_of(data) - units::address_of(buffer.data());
  return offset < buffer.size() && bytes <= buffer.size() - offset ? &buffer : nullptr;
}

SharedBuffer* Driver::buffer_of(int fd) {
  for (const auto& [data, buffer] : buffers) {
    if (buffer->fd() == fd) return buffer.get();
  }
  return nullptr;
}

int Driver::report_violation(const std::string& rule) {
  ++totals.violations;
  if (violation == nullptr) {
    violation = intern(rule);
    warn("simulator violation: {}", rule);
  }
  return kBadState;
}

int Driver::maintain(SharedBuffer& buffer, Interval bytes, uint32_t operations) {
  std::string rule;
  if ((operations & kHostFlush) != 0 && faults.drop_host_flush == 0) rule = buffer.flush(bytes);
  if ((operations & kHostInvalidate) != 0 && faults.drop_host_invalidate == 0 && rule.empty()) {
    rule = buffer.invalidate(
        bytes, std::ranges::all_of(domains, [](const Domain& domain) { return domain.unanswered <= 0; }));
  }
  if (operations != 0) totals.host_flushed_bytes += bytes.size();
  return rule.empty() ? 0 : report_violation(rule);
}

void Driver::on_answer(Domain& domain) {
  domain.unanswered = std::max<int64_t>(domain.unanswered - 1, 0);
  for (const auto& [data, buffer] : buffers) buffer->poison_stale_lines();
}

void Driver::on_session_exit(Domain& domain, Session& session, const std::string& rule) {
  const units::Report& report = session.channel().report;
  if (!rule.empty()) report_violation(rule);
  add(totals, report.counters);
  fault_injected |= report.fault_injected != 0;
  domain.ended = true;
  domain.unanswered = 0;
  for (const auto& [data, buffer] : buffers) {
    if (session.channel().find_buffer(buffer->fd()) != nullptr)
      buffer->drop_dirty_lines(session.channel().setup.lock_owner);
  }
  on_answer(domain);
}

// The real library's destructor ends the sessions that are still open, so it too waits for the DSP.
[[gnu::destructor]] static void block_if_wedged() {
  std::unique_lock lock(driver().mutex);
  const bool is_wedged = driver().is_wedged();
  lock.unlock();
  if (!is_wedged) return;
  for (;;) pause();
}

void contact_dsp() {
  static const pthread_key_t at_thread_exit = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* /*value*/) { block_if_wedged(); });
    return key;
  }();
  pthread_setspecific(at_thread_exit, &driver());
  block_if_wedged();
}

void close_domain(Domain& domain) {
  Driver& state = driver();
  std::unique_lock lock(state.mutex);
  const std::shared_ptr<Session> session = domain.session;
  lock.unlock();
  if (session != nullptr) session->kill();
  const std::scoped_lock again(state.mutex);
  std::erase_if(state.handles, [&](const auto& entry) { return entry.second.domain == &domain; });
  domain = {};
}

}  // namespace hexatile::sim
