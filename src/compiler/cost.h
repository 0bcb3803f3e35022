#pragma once

#include <algorithm>
#include <limits>

#include "chips/chips.h"

// The cost model: a roofline over DRAM, the multipliers and the vector threads. The kernels of
// compiler/kernels.h say how much of each they use, and an engine's Rates turn that into time.
namespace hexatile::compiler {

// Work on units that run concurrently.
struct Work {
  double bytes = 0;       // read from or written to DRAM
  double multiplies = 0;  // multiply-accumulates
  double cycles = 0;      // of the busiest vector thread
};

struct Rates {
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();

  double bytes_per_second = kUnlimited;
  double multiplies_per_second = kUnlimited;
  // The NPU's clock. Rates that were measured end to end already include the threads' work, and leave this
  // out.
  double cycles_per_second = kUnlimited;

  double seconds(const Work& work) const {
    return std::max({work.bytes / bytes_per_second, work.multiplies / multiplies_per_second,
                     work.cycles / cycles_per_second});
  }
};

// An HVX thread issues a packet every other cycle.
inline constexpr double kCyclesPerPacket = 2;

inline Rates npu_rates(const Chip& chip) {
  return {chip.dma_mb_per_s.value * 1e6, chip.hmx_gmac_per_s.value * 1e9, chip.clock_mhz.value * 1e6};
}

inline Rates cpu_rates(const Chip& chip) {
  return {chip.cpu_mb_per_s.value * 1e6, chip.cpu_gmac_per_s.value * 1e9};
}

}  // namespace hexatile::compiler
