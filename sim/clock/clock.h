#pragma once

#include <cstdint>

#include "chips/chips.h"
#include "sim/clock/costs.h"

// Modelled time, in the DSP's cycles. Each thread has its own, and the one that is furthest behind runs next.
// Only the emulator starts the clock; on the native engine every function of this folder does nothing.
namespace hexatile::sim::clock {

inline const Chip* chip = nullptr;
inline uint64_t now = 0;                 // of the running thread
inline uint64_t slice_end = UINT64_MAX;  // when it should yield

// How far a thread may run ahead of the others, which bounds the error of every hand-over between them.
inline constexpr uint64_t kSliceCycles = 200;

inline void start(const Chip& timed) { chip = &timed; }
inline bool is_running() { return chip != nullptr; }

inline double cycles_in(double microseconds) { return microseconds * chip->clock_mhz.value; }
inline double microseconds(double cycles) { return cycles / chip->clock_mhz.value; }
inline double bytes_per_cycle(double mb_per_s) { return mb_per_s / chip->clock_mhz.value; }

inline void wait_until(double time) {
  if (time > static_cast<double>(now)) now = static_cast<uint64_t>(time);
}

}  // namespace hexatile::sim::clock
