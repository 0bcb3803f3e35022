#include "device/dma_queue.h"

namespace hexatile::device {

DmaQueue::Ticket DmaQueue::push(platform::Transfer transfer) {
  while (transfer.rows != 0 && transfer.row_bytes != 0) {
    // The engine reads a finished descriptor's link once more, so its successor must be done too.
    wait(pushed_ - kDepth + 2);
    if (failed_) break;
    platform::Descriptor& next = ring_[pushed_ % kDepth];
    platform::dma_encode(transfer, next);
    platform::dma_link(linked_ ? &ring_[(pushed_ - 1) % kDepth] : nullptr, next);
    linked_ = true;
    ++pushed_;
  }
  return pushed_;
}

void DmaQueue::wait(Ticket ticket) {
  for (; static_cast<int32_t>(ticket - finished_) > 0; ++finished_) {
    if (!failed_ && !platform::dma_wait(ring_[finished_ % kDepth])) failed_ = true;
  }
}

void DmaQueue::reset() {
  linked_ = false;
  failed_ = false;
}

}  // namespace hexatile::device
