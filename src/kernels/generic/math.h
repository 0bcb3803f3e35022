#pragma once

#include "kernels/simd.h"

// Elementary functions on float vectors. Each gives a finite result for every finite argument.
namespace hexatile::kernels::HEXATILE_ISA {

inline Ints sign_of(Floats x) { return bits_of(x) & splat_int(INT32_MIN); }
inline Floats abs(Floats x) { return from_bits(bits_of(x) & splat_int(INT32_MAX)); }
inline Floats negate(Floats x) { return from_bits(bits_of(x) ^ splat_int(INT32_MIN)); }
inline Floats clamp(Floats x, float low, float high) { return min(max(x, splat(low)), splat(high)); }

// To nearest, halves away from zero.
inline Ints round_to_ints(Floats x) { return truncate(x + from_bits(sign_of(x) | bits_of(splat(0.5F)))); }

template <class... Rest>
inline Floats polynomial(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return mul_add(polynomial(x, rest...), x, splat(constant));
  }
}

// Exactly zero below -86, minus infinity included, and capped at exp(88).
inline Floats exp(Floats x) {
  constexpr float kLimit = 86;
  const Floats bounded = clamp(x, -kLimit, 88);
  const Ints exponent = round_to_ints(bounded * splat(1.44269504F));
  const Floats rest = mul_add(to_floats(exponent), splat(-0.693147181F), bounded);
  // Taylor's series, which needs no more than |rest| <= ln(2) / 2.
  const Floats power = polynomial(rest, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720);
  return select(greater(splat(-kLimit), x), splat(0), from_bits(bits_of(power) + shift_left(exponent, 23)));
}

inline Floats sigmoid(Floats x) { return reciprocal(splat(1) + exp(min(negate(x), splat(86)))); }

inline Floats tanh(Floats x) {
  const Floats magnitude = min(abs(x), splat(20));
  const Floats decay = exp(magnitude * splat(-2));
  const Floats large = (splat(1) - decay) * reciprocal(splat(1) + decay);
  // Near zero the quotient loses precision, so a series takes over.
  const Floats small =
      magnitude * polynomial(magnitude * magnitude, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315);
  return from_bits(bits_of(abs(select(greater(splat(0.125F), magnitude), small, large))) | sign_of(x));
}

// log(1 + x) for x from -0.5 to 1, by the series of 2 atanh(x / (2 + x)).
inline Floats log_one_plus(Floats x) {
  const Floats ratio = x * reciprocal(splat(2) + x);
  return ratio *
         polynomial(ratio * ratio, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
}

// The standard normal distribution function, after Abramowitz and Stegun, 7.1.26.
inline Floats normal_distribution(Floats x) {
  const Floats z = min(abs(x), splat(20)) * splat(0.707106781F);
  const Floats t = reciprocal(mul_add(z, splat(0.3275911F), splat(1)));
  const Floats series = polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  const Floats tail = splat(0.5F) * t * series * exp(negate(z * z));
  return select(greater(x, splat(0)), splat(1) - tail, tail);
}

// sin of a phase in 2^-32 of a turn. Folding it to a quarter turn in integers loses nothing.
inline Floats sine(Ints phase) {
  const Ints half_turn = splat_int(INT32_MIN);
  const Mask outside = greater(splat_int(0), phase ^ shift_left(phase, 1));
  const Ints folded = bits_of(select(outside, from_bits(half_turn - phase), from_bits(phase)));
  const Floats x = to_floats(folded) * splat(6.28318531F * 0x1p-32F);
  return x * polynomial(x * x, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880, -1.0F / 39916800);
}

// For positive, normal x.
inline Floats inverse_sqrt(Floats x) {
  Floats estimate = from_bits(splat_int(0x5F375A86) - shift_right(bits_of(x), 1));
  for (int step = 0; step < 3; ++step) {
    estimate = estimate * mul_add(x * estimate * estimate, splat(-0.5F), splat(1.5F));
  }
  return estimate;
}

}  // namespace hexatile::kernels::HEXATILE_ISA
