#pragma once

#include <cstdint>

#include "wire/ops.h"

namespace hexatile::kernels::hvx {

// Implements HmxKernels::glu.
bool sigmoid_glu(const wire::Glu& glu, const float* gates, float* ups, uint32_t tokens);

}  // namespace hexatile::kernels::hvx
