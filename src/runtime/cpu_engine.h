#pragma once

#include <memory>

#include "runtime/engine.h"

namespace hexatile::runtime {

// The device program, called directly, with the CPU's kernels. It runs plans on any engine's buffers, but
// does not report those accesses: the caller must.
Result<std::unique_ptr<Engine>> open_cpu_engine(const Settings& settings);

}  // namespace hexatile::runtime
