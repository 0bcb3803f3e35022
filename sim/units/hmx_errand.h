#pragma once

#include <array>
#include <cstdint>

#include "sim/units/hmx_arithmetic.h"
#include "sim/units/os.h"

namespace hexatile::platform::model::hmx {

// qemu-hexagon does float arithmetic in software, so there the host's driver multiplies tiles instead.
// This lies in memory that both share.
class Errand {
 public:
  // On the DSP. Does what accumulate() does, for at most 32 tiles.
  void request(Accumulator& sums, const uint16_t* activations, const uint16_t* weights, uint32_t tiles) {
    tiles_ = tiles;
    sums_ = sums;
    __builtin_memcpy(activations_.data(), activations, tiles * kTileValues * sizeof(uint16_t));
    __builtin_memcpy(weights_.data(), weights, tiles * kTileValues * sizeof(uint16_t));
    change(kIdle, kPosted);
    await_change(kPosted);
    sums = sums_;
  }

  // On the host. Returns after close().
  void serve() {
    while (await_change(kIdle) == kPosted) {
      accumulate(sums_, activations_.data(), weights_.data(), tiles_);
      change(kPosted, kIdle);
    }
  }

  void close() {
    __atomic_store_n(&state_, kClosed, __ATOMIC_RELEASE);
    os::wake(&state_);
  }

 private:
  enum State : uint32_t { kIdle, kPosted, kClosed };
  using Tiles = std::array<uint16_t, 32 * kTileValues>;

  void change(uint32_t from, uint32_t to) {
    __atomic_compare_exchange_n(&state_, &from, to, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    os::wake(&state_);
  }

  uint32_t await_change(uint32_t from) {
    for (;; os::wait(&state_, from, os::kForever)) {
      const uint32_t state = __atomic_load_n(&state_, __ATOMIC_ACQUIRE);
      if (state != from) return state;
    }
  }

  Accumulator sums_;
  Tiles activations_;
  Tiles weights_;
  uint32_t tiles_;
  uint32_t state_;
};

// Null where the DSP's process multiplies for itself.
extern Errand* errand;

}  // namespace hexatile::platform::model::hmx
