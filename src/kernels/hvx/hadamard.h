#pragma once

#include <array>

#include "kernels/hmx/scaling.h"
#include "kernels/unrolled.h"

namespace hexatile::kernels::hvx {

// The Walsh-Hadamard transform of kRows rows of kVectors vectors, times `scale`. All stages are alike: the
// sums of neighbours, then their differences. They are taken in fixed point, since four integer additions fit
// a packet and only one of floats does.
template <uint32_t kVectors, uint32_t kRows>
[[gnu::always_inline]] inline void hadamard_rows(const float* x, uint32_t x_stride, Floats scale, float* out,
                                                 uint32_t out_stride) {
  constexpr uint32_t kStages = std::countr_zero(kVectors * kLanes);
  std::array<std::array<Vector, kVectors>, kRows> rows;
  std::array<Vector, kRows> factors;
  unrolled<kRows>([&](uint32_t row) {
    factors[row] = Q6_V_vzero();
    unrolled<kVectors>([&](uint32_t i) {
      rows[row][i] = load(x + row * x_stride + i * kLanes).vector;
      factors[row] = larger_float_magnitude(factors[row], rows[row][i]);
    });
  });
  unrolled<5 * kRows>([&](uint32_t step) {
    Vector& largest = factors[step % kRows];
    largest = Q6_Vw_vmax_VwVw(largest, Q6_V_vror_VR(largest, 4 << step / kRows));
  });
  unrolled<kRows>([&](uint32_t row) {
    const Scaling scaling = scaling_for(factors[row], 31 - kStages);
    factors[row] = mul_sf(finite_or(factors[row], scaling.factor), scale.vector);
    unrolled<kVectors>([&](uint32_t i) { rows[row][i] = int_from_sf(mul_sf(rows[row][i], scaling.scale)); });
  });
  unrolled<kStages * kRows>([&](uint32_t step) {
    std::array<Vector, kVectors>& row = rows[step % kRows];
    const std::array<Vector, kVectors> before = row;
    unrolled<kVectors / 2>([&](uint32_t i) {
      const Pair dealt = Q6_W_vdeal_VVR(before[2 * i + 1], before[2 * i], -4);
      row[i] = Q6_Vw_vadd_VwVw(Q6_V_lo_W(dealt), Q6_V_hi_W(dealt));
      row[i + kVectors / 2] = Q6_Vw_vsub_VwVw(Q6_V_lo_W(dealt), Q6_V_hi_W(dealt));
    });
  });
  unrolled<kRows * kVectors>([&](uint32_t i) {
    store(out + i / kVectors * out_stride + i % kVectors * kLanes,
          {mul_sf(sf_from_int(rows[i / kVectors][i % kVectors]), factors[i / kVectors])});
  });
}

}  // namespace hexatile::kernels::hvx
