#include "device/hmx_queue.h"

#include "platform/matrix_unit.h"

namespace hexatile::device {

HmxQueue::Ticket HmxQueue::enqueue(Invoke invoke, const void* call, uint32_t bytes) {
  platform::finish_stores();
  const Ticket ticket = __atomic_add_fetch(&pushed_, 1, __ATOMIC_RELAXED);
  finished_.await(ticket - kDepth);
  Slot& slot = slots_[ticket % kDepth];
  slot.invoke = invoke;
  __builtin_memcpy(slot.call.data(), call, bytes);
  slot.filled.advance_to(ticket);
  return ticket;
}

void HmxQueue::serve(void* queue) {
  HmxQueue& self = *static_cast<HmxQueue*>(queue);
  Ticket ticket = self.pushed_;
  const bool locked = platform::acquire_matrix_unit(self.resource_context_);
  self.locked_ = locked;
  self.finished_.advance_to(ticket);
  if (!locked) return;
  for (bool serving = true; serving;) {
    Slot& slot = self.slots_[++ticket % kDepth];
    slot.filled.await(ticket);
    serving = slot.invoke != nullptr;
    if (serving) slot.invoke(slot.call.data());
    platform::finish_stores();
    self.finished_.advance_to(ticket);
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
