#pragma once

#include <cstdint>

#include "wire/ops.h"

namespace hexatile::kernels::hvx {

// HmxKernels::gate.
bool gate_by_sigmoid(const wire::Glu& glu, const float* gates, float* ups, uint32_t tokens);

}  // namespace hexatile::kernels::hvx
