#pragma once

#include <array>

#include "kernels/hvx/simd.h"
#include "kernels/unrolled.h"

namespace hexatile::kernels::hvx {

inline constexpr uint32_t kHadamardBlock = 2 * kLanes;

// The Walsh-Hadamard transform of a block in each of kRows rows, times `scale`. All stages are alike: the sums of
// neighbours, then their differences. That takes one permute a stage.
template <uint32_t kRows>
[[gnu::always_inline]] inline void hadamard_blocks(const float* x, uint32_t x_stride, Floats scale, float* out, uint32_t out_stride) {
  std::array<Floats, 2 * kRows> halves;
  unrolled<2 * kRows>([&](uint32_t i) { halves[i] = load(x + i / 2 * x_stride + i % 2 * kLanes) * scale; });
  unrolled<std::countr_zero(kHadamardBlock) * kRows>([&](uint32_t step) {
    Floats* row = &halves[2 * (step % kRows)];
    const Pair dealt = Q6_W_vdeal_VVR(row[1].vector, row[0].vector, -4);
    row[0] = Floats{Q6_V_lo_W(dealt)} + Floats{Q6_V_hi_W(dealt)};
    row[1] = Floats{Q6_V_lo_W(dealt)} - Floats{Q6_V_hi_W(dealt)};
  });
  unrolled<2 * kRows>([&](uint32_t i) { store(out + i / 2 * out_stride + i % 2 * kLanes, halves[i]); });
}

}  // namespace hexatile::kernels::hvx
