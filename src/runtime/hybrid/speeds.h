#pragma once

#include "compiler/cost.h"
#include "runtime/engine.h"

namespace hexatile::runtime::hybrid {

struct Speeds {
  compiler::Rates npu;
  compiler::Rates cpu;
  double joint_bytes_per_second;      // when both engines read DRAM at once
  double round_trip_seconds;          // from the host to the NPU and back
  double remap_bytes_per_second = 0;  // to map one buffer and unmap another
};

// More than any cache holds.
inline constexpr uint32_t kBenchmarkBytes = 48 * kMiB;

// From a chip's profile, for an engine that cannot be timed.
Speeds speeds_of(const Chip& chip);

// Times matmuls of `weight_bytes` on both engines.
Result<Speeds> measure_speeds(Engine& npu, Engine& cpu, const RunOptions& options, uint32_t weight_bytes);

}  // namespace hexatile::runtime::hybrid
