#include "kernels/hmx/glu.h"

#include <cfloat>

#include "kernels/hmx/scaling.h"

// HMX's sums have the precision of halves, so their sigmoid needs no more. It is computed in 16-bit fixed
// point, on 64 values at once and with no qfloat converts between the steps.
namespace hexatile::kernels::hvx {
namespace {

constexpr int32_t kLogPoint = 10;  // fraction bits of a base-2 logarithm
constexpr float kToFixedLog = 1.44269504F * (1 << kLogPoint);

// In Q15.
Vector fixed_product(Vector a, Vector b) { return Q6_Vh_vmpy_VhVh_s1_rnd_sat(a, b); }

template <class... Rest>
Vector fixed_polynomial(Vector x, int32_t constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Q6_Vh_vsplat_R(constant);
  } else {
    return Q6_Vh_vadd_VhVh_sat(fixed_product(fixed_polynomial(x, rest...), x), Q6_Vh_vsplat_R(constant));
  }
}

// 2^14 / (1 + 2^-t) as halves, to a relative error of 2^-10. The polynomials are Chebyshev interpolants.
Vector scaled_sigmoid(Vector t) {
  const Vector magnitude = Q6_Vh_vabs_Vh(t);
  const Vector whole = Q6_Vuh_vlsr_VuhR(magnitude, kLogPoint);
  const Vector fraction = Q6_V_vand_VV(Q6_Vh_vasl_VhR(magnitude, 15 - kLogPoint), Q6_Vh_vsplat_R(INT16_MAX));
  // 2^-fraction, which allows for the half step that truncating t lost.
  const Vector power = fixed_polynomial(fraction, 32755, -22645, 7560, -1293);
  const Vector decay = Q6_Vh_vasr_VhVh(power, Q6_Vh_vmin_VhVh(whole, Q6_Vh_vsplat_R(15)));
  const Vector positive =
      fixed_polynomial(decay, 32766, -32646, 31242, -25250, 13695, -3424);  // 1 / (1 + decay)
  // For negative t that is times 2^-|t|, whose whole part comes off the half's exponent.
  const Predicate is_negative = Q6_Q_vcmp_gt_VhVh(Q6_V_vzero(), t);
  const Vector significand = Q6_V_vmux_QVV(is_negative, fixed_product(positive, power), positive);
  const Vector exponent = Q6_V_vand_QV(is_negative, Q6_V_vand_VV(magnitude, Q6_Vh_vsplat_R(0x7C00)));
  static_assert(kLogPoint == 10, "the whole part must lie where a half's exponent does");
  return Q6_Vuh_vsub_VuhVuh_sat(hf_from_int(significand), Q6_Vh_vadd_VhVh(exponent, Q6_Vh_vsplat_R(1 << 10)));
}

// Both activations are gate * sigmoid(argument(gate)), where argument() multiplies by kToFixedLog.
template <bool kLimited, class Argument>
[[gnu::flatten, gnu::noinline]] void glu_of_sums(const wire::Glu& glu, const float* gates, Sums ups,
                                                 uint32_t tokens, Argument argument) {
  constexpr uint32_t kTokensAtOnce = kLimited ? 1 : 2;  // so that their long chains interleave
  const float limit = glu.limit != 0 ? glu.limit : FLT_MAX;
  const Vector up_offset = splat(glu.up_offset).vector;
  const auto gate_at = [&](uint32_t i) {
    const Vector gate = raw::load(gates + i * kLanes);
    return kLimited ? min_sf(gate, splat(limit).vector) : gate;
  };
  const auto up_at = [&](uint32_t i) { return ups[i / 2] + i % 2 * kLanes; };
  const auto fixed_log = [&](uint32_t i) {
    return int_from_sf(
        max_sf(min_sf(argument(gate_at(i)), splat(INT16_MAX).vector), splat(-INT16_MAX).vector));
  };
  const auto gated = [&](uint32_t i, Qf32 sigmoid) {
    Vector up = raw::load(up_at(i));
    if (kLimited)
      up = to_sf(qf32_add(max_sf(min_sf(up, splat(limit).vector), splat(-limit).vector), up_offset));
    return to_sf(qf32_mul(sigmoid, qf32_mul(gate_at(i), up)));
  };
#pragma clang loop unroll(disable) pipeline(disable)
  for (uint32_t token = 0; token < tokens; token += kTokensAtOnce) {
    std::array<Vector, 2 * kTokensAtOnce> results;
#pragma unroll
    for (uint32_t i = 0; i < results.size(); i += 2) {
      const Vector t = Q6_Vh_vshuffe_VhVh(fixed_log(i + 1), fixed_log(i));
      const Qf32Pair sigmoid = qf32_mul_hf(scaled_sigmoid(t), splat_half(0x1p-14F));
      results[i] = gated(i, sigmoid.even);
      results[i + 1] = gated(i + 1, sigmoid.odd);
    }
#pragma unroll
    for (uint32_t i = 0; i < results.size(); ++i) raw::store(up_at(i), results[i]);
    gates += results.size() * kLanes;
    ups.first = ups[kTokensAtOnce];
  }
}

}  // namespace

bool sigmoid_glu(const wire::Glu& glu, const float* gates, Sums ups, uint32_t tokens) {
  const auto run = [&](auto argument) {
    if (glu.limit != 0 || glu.up_offset != 0) return glu_of_sums<true>(glu, gates, ups, tokens, argument);
    glu_of_sums<false>(glu, gates, ups, tokens, argument);
  };
  if (glu.activation == wire::Activation::kSilu) {
    run([slope = glu.slope * kToFixedLog](Vector gate) {
      return to_sf(qf32_mul(gate, splat(slope).vector));
    });
  } else if (glu.activation == wire::Activation::kGelu) {
    // (1 + tanh(x)) / 2 is sigmoid(2 * x).
    constexpr float kLinear = 2 * 0.79788456F * kToFixedLog;
    run([](Vector gate) {
      const Qf32 cubic = qf32_mul(qf32_mul(gate, gate), qf32_mul(gate, splat(0.044715F * kLinear).vector));
      return to_sf(qf32_add(cubic, qf32_mul(gate, splat(kLinear).vector)));
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace hexatile::kernels::hvx
