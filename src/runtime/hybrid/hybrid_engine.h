#pragma once

#include <memory>

#include "runtime/hybrid/speeds.h"

namespace hexatile::runtime::hybrid {

// An engine that gives each graph to the NPU, to the CPU engine, or to both. All memory stays the NPU's: the
// CPU engine computes on the same tiles and the same KV cache.
Result<std::unique_ptr<Engine>> add_cpu_engine(std::unique_ptr<Engine> npu, const Settings& settings,
                                               uint32_t benchmark_bytes = kBenchmarkBytes);

}  // namespace hexatile::runtime::hybrid
