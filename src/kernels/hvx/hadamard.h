#pragma once

#include "kernels/hvx/simd.h"

namespace hexatile::kernels::hvx {

inline constexpr uint32_t kHadamardBlock = 2 * kLanes;

// The Walsh-Hadamard transform of one block, times `scale`. All stages are alike: the sums of neighbours,
// then their differences. That takes one permute a stage, and no qfloat value lives across it.
inline void hadamard_block(const float* x, Floats scale, float* out) {
  Vector low = to_sf(qf32_mul(load_unaligned(x), scale.vector));
  Vector high = to_sf(qf32_mul(load_unaligned(x + kLanes), scale.vector));
#pragma unroll
  for (uint32_t size = 1; size < kHadamardBlock; size *= 2) {
    const Pair dealt = Q6_W_vdeal_VVR(high, low, -4);
    low = to_sf(qf32_add(Q6_V_lo_W(dealt), Q6_V_hi_W(dealt)));
    high = to_sf(qf32_sub(Q6_V_lo_W(dealt), Q6_V_hi_W(dealt)));
  }
  store_unaligned(out, low);
  store_unaligned(out + kLanes, high);
}

}  // namespace hexatile::kernels::hvx
