#pragma once

#include "kernels/hmx/kernels.h"

namespace hexatile::kernels::hvx {

// Implements HmxKernels::glu.
bool sigmoid_glu(const wire::Glu& glu, const float* gates, Sums ups, uint32_t tokens);

}  // namespace hexatile::kernels::hvx
