#pragma once

#include <algorithm>

#include "chips/chips.h"
#include "runtime/engine.h"

namespace hexatile::runtime::hybrid {

struct Work {
  double bytes = 0;
  double multiplies = 0;
};

struct Rates {
  double bytes_per_second;
  double multiplies_per_second;

  double seconds_for(const Work& work) const {
    return std::max(work.bytes / bytes_per_second, work.multiplies / multiplies_per_second);
  }
};

struct Speeds {
  Rates npu;
  Rates cpu;
  double joint_bytes_per_second;      // when both read at once
  double hand_over_seconds;           // one trip to the NPU and back
  double remap_bytes_per_second = 0;  // to map a window and unmap another
};

// From a chip's profile, for an engine that cannot be timed.
Speeds speeds_of(const Chip& chip);

// Times matmuls on both engines. `weight_bytes` must be more than any cache holds.
Result<Speeds> measure_speeds(Engine& npu, Engine& cpu, const RunOptions& options,
                              uint32_t weight_bytes = 48 * kMiB);

}  // namespace hexatile::runtime::hybrid
