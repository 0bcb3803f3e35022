#include "device/hmx_queue.h"

#include "platform/matrix_unit.h"

namespace hexatile::device {

void HmxQueue::Progress::await(Ticket ticket) {
  for (uint32_t spins = 0;; ++spins) {
    const uint32_t now = __atomic_load_n(&value, __ATOMIC_ACQUIRE);
    if (static_cast<int32_t>(now - ticket) >= 0) return;
    if (spins < platform::spin_limit()) {
      platform::relax();
      continue;
    }
    __atomic_add_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
    platform::wait_while_equal(&value, now);
    __atomic_sub_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
  }
}

void HmxQueue::Progress::reach(Ticket ticket) {
  __atomic_store_n(&value, ticket, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&sleepers, __ATOMIC_SEQ_CST) != 0) platform::wake_all(&value);
}

HmxQueue::Ticket HmxQueue::enqueue(Invoke invoke, const void* call, uint32_t bytes) {
  platform::finish_stores();
  const Ticket ticket = __atomic_add_fetch(&pushed_, 1, __ATOMIC_RELAXED);
  finished_.await(ticket - kDepth);
  Slot& slot = slots_[ticket % kDepth];
  slot.invoke = invoke;
  __builtin_memcpy(slot.call.data(), call, bytes);
  slot.filled.reach(ticket);
  return ticket;
}

void HmxQueue::serve(void* queue) {
  HmxQueue& self = *static_cast<HmxQueue*>(queue);
  Ticket ticket = self.pushed_;
  const bool locked = platform::acquire_matrix_unit(self.resource_context_);
  self.locked_ = locked;
  self.finished_.reach(ticket);
  if (!locked) return;
  for (bool serving = true; serving;) {
    Slot& slot = self.slots_[++ticket % kDepth];
    slot.filled.await(ticket);
    serving = slot.invoke != nullptr;
    if (serving) slot.invoke(slot.call.data());
    platform::finish_stores();
    self.finished_.reach(ticket);
  }
  platform::release_matrix_unit(self.resource_context_);
}

bool HmxQueue::start(uint32_t resource_context) {
  if (locked_) return true;
  resource_context_ = resource_context;
  thread_ = {.entry = serve, .argument = this};
  // Taking the lock counts as a job.
  const Ticket ticket = ++pushed_;
  if (!platform::start_thread(thread_, "hexatile-hmx")) {
    --pushed_;
    return false;
  }
  wait(ticket);
  if (!locked_) platform::join_thread(thread_);
  return locked_;
}

void HmxQueue::stop() {
  if (!locked_) return;
  enqueue(nullptr, this, 0);
  platform::join_thread(thread_);
  locked_ = false;
}

}  // namespace hexatile::device
