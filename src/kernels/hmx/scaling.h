#pragma once

#include "base/half.h"
#include "kernels/hmx/kernels.h"
#include "kernels/hvx/simd.h"

// Powers of two that fit floats into halves, lane by lane.
namespace hexatile::kernels::hvx {

inline constexpr int32_t kFloatBias = 127;

inline Vector splat_half(float value) { return Q6_Vh_vsplat_R(float_to_half(value)); }

struct Scaling {
  Vector scale;   // makes every magnitude up to the bound less than a power of two
  Vector factor;  // undoes that
};

// `bound` holds floats that are not negative. Scales stay between 2^lowest and 2^highest.
inline Scaling scaling_for(Vector bound, int32_t bits = kOperandExponent, int32_t lowest = -126,
                           int32_t highest = 126) {
  const Ints wanted = splat_int(kFloatBias + bits - 1) - shift_right(Ints{bound}, 23);
  const Ints exponent = min(max(wanted, splat_int(lowest)), splat_int(highest));
  return {shift_left(splat_int(kFloatBias) + exponent, 23).vector,
          shift_left(splat_int(kFloatBias) - exponent, 23).vector};
}

// No integer can carry an infinity or NaN, so a bound that is one replaces the factor.
inline Vector finite_or(Vector bound, Vector factor) {
  return Q6_V_vmux_QVV(Q6_Q_vcmp_gt_VwVw(bound, Q6_V_vsplat_R(0x7F7FFFFF)), bound, factor);
}

// Like scaling_for(), with a scale that is a half, in both halves of each lane.
inline Scaling half_scaling_for(Vector bound) {
  const Scaling scaling = scaling_for(bound, kOperandExponent, -24, 15);
  const Vector zero = Q6_V_vzero();
  return {to_hf(Qf32Pair{qf32_add(scaling.scale, zero), qf32_add(zero, scaling.scale)}), scaling.factor};
}

// Two vectors of floats, scaled, as the even and the odd lanes of 64 halves.
inline Vector scaled_halves(Vector even, Vector even_scale, Vector odd, Vector odd_scale) {
  return to_hf(Qf32Pair{qf32_mul(even, even_scale), qf32_mul(odd, odd_scale)});
}

// Unlike mul_hf(), it rounds to nearest on every generation, at the same cost.
inline Vector rounded_product(Vector a, Vector b) { return to_hf(qf32_mul_hf(a, b)); }

inline Vector larger_float_magnitude(Vector largest, Vector floats) {
  return Q6_Vw_vmax_VwVw(largest, Q6_V_vand_VV(floats, Q6_V_vsplat_R(INT32_MAX)));
}
inline Vector larger_half_magnitude(Vector largest, Vector halves) {
  return Q6_Vh_vmax_VhVh(largest, Q6_V_vand_VV(halves, Q6_Vh_vsplat_R(INT16_MAX)));
}

}  // namespace hexatile::kernels::hvx
