#pragma once

#include <array>
#include <cstdint>

#include "platform/platform.h"

namespace hexatile::device {

// One thread's DMA engine, used by that thread alone. Waits retire transfers in order, so any number of
// logical queues share the engine by each keeping its own tickets.
class DmaQueue {
 public:
  using Ticket = uint32_t;

  Ticket push(platform::Transfer transfer);
  // Returns once that transfer and all before it are done, or the engine has failed.
  void wait(Ticket ticket);
  void drain() { wait(pushed_); }

  bool failed() const { return failed_; }
  // Forgets the chain and any failure. Only for a drained queue.
  void reset();

 private:
  static constexpr uint32_t kDepth = 128;

  std::array<platform::Descriptor, kDepth> ring_{};
  Ticket pushed_ = 0;
  Ticket finished_ = 0;
  bool linked_ = false;
  bool failed_ = false;
};

}  // namespace hexatile::device
