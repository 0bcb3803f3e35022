#pragma once

#include <cstdint>

#include "host/engine.h"

namespace hexatile::host::npu {

// Enough for a matmul to go to HMX where there is one.
inline constexpr uint32_t kMatrixTrialTokens = 32;

// Runs a norm, a quantised matmul and an activation on both engines, `rounds` times with new inputs in the
// same cache lines, and says how the suspect failed or differed.
Status compare_engines(Engine& suspect, Engine& reference, uint32_t tokens, uint32_t rounds);

}  // namespace hexatile::host::npu
