#pragma once

#include <memory>

#include "runtime/engine.h"

namespace hexatile::runtime {

// The device program, called directly, with the CPU's kernels. It runs plans on any engine's buffers, and
// leaves reporting those accesses to that engine.
Result<std::unique_ptr<Engine>> open_cpu_engine(const Settings& settings);

}  // namespace hexatile::runtime
