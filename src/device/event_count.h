#pragma once

#include <cstdint>

#include "platform/platform.h"

namespace hexatile::device {

// A counter that only grows, modulo 2^32, and that threads wait on: first by spinning, then on a futex.
// Changing it makes a system call only if some thread is asleep.
class EventCount {
 public:
  uint32_t value() const { return __atomic_load_n(&value_, __ATOMIC_ACQUIRE); }

  bool has_reached(uint32_t target) const { return static_cast<int32_t>(value() - target) >= 0; }

  // Returns once the counter has reached `target`.
  void await(uint32_t target) {
    uint32_t spins = platform::spin_limit();
    for (uint32_t now = value(); static_cast<int32_t>(now - target) < 0; now = value()) {
      if (spins != 0) {
        --spins;
        platform::relax();
        continue;
      }
      __atomic_add_fetch(&sleepers_, 1, __ATOMIC_SEQ_CST);
      platform::wait_while_equal(&value_, now);
      __atomic_sub_fetch(&sleepers_, 1, __ATOMIC_SEQ_CST);
    }
  }

  void advance() {
    __atomic_add_fetch(&value_, 1, __ATOMIC_SEQ_CST);
    wake();
  }
  void advance_to(uint32_t target) {
    __atomic_store_n(&value_, target, __ATOMIC_SEQ_CST);
    wake();
  }

 private:
  void wake() {
    if (__atomic_load_n(&sleepers_, __ATOMIC_SEQ_CST) != 0) platform::wake_all(&value_);
  }

  uint32_t value_ = 0;
  uint32_t sleepers_ = 0;
};

}  // namespace hexatile::device
