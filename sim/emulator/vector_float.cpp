// HVX's float instructions. Those that kernels use are the HVX model's; the rest are defined here.
#include <cmath>

#include "base/half.h"
#include "sim/emulator/micro_op.h"
#include "sim/units/hvx/float_lanes.h"
#include "sim/units/hvx/lanes.h"

namespace hexatile::sim::emulator {
namespace {

using namespace hvx;

template <class Result, class... Sources>
void early(const char* name, Result (*function)(Sources...)) {
  define(name, function, kEarlySources);
}

template <class Format, class Operand, int kSign>  // 1 converts, -1 negates, 0 takes the magnitude
Register<Format> with_sign(const Operand& a) {
  return make_register<Format, true>([&](uint32_t i) {
    const Number x = number_at<Format, true>(a, i);
    return Number{kSign == 0 ? magnitude_of(x.significand) : kSign * x.significand, x.exponent};
  });
}

// clang-format off
void define_qfloat() {
  early<Qf32, V, V>("Vqf32_vadd_VsfVsf", qf32_add);
  early<Qf32, const Qf32&, V>("Vqf32_vadd_Vqf32Vsf", qf32_add);
  early<Qf32, const Qf32&, const Qf32&>("Vqf32_vadd_Vqf32Vqf32", qf32_add);
  early<Qf32, V, V>("Vqf32_vsub_VsfVsf", qf32_sub);
  early<Qf32, const Qf32&, V>("Vqf32_vsub_Vqf32Vsf", qf32_sub);
  early<Qf32, const Qf32&, const Qf32&>("Vqf32_vsub_Vqf32Vqf32", qf32_sub);
  early("Vqf32_vsub_VsfVqf32", calculate<Single, Operation::kSubtract, Vector, Qf32>);
  early<Qf32, V, V>("Vqf32_vmpy_VsfVsf", qf32_mul);
  early<Qf32, const Qf32&, const Qf32&>("Vqf32_vmpy_Vqf32Vqf32", qf32_mul);
  early("Vqf32_vmpy_VsfRsf", +[](V a, i32 r) { return qf32_mul(a, splat<i32>(r)); });
  early("Wqf32_vmpy_VhfVhf", qf32_mul_hf);
  early("Wqf32_vmpy_Vqf16Vhf", widening_product<Qf16, Vector>);
  early("Wqf32_vmpy_Vqf16Vqf16", widening_product<Qf16, Qf16>);
  early<Qf16, V, V>("Vqf16_vadd_VhfVhf", qf16_add);
  early<Qf16, const Qf16&, V>("Vqf16_vadd_Vqf16Vhf", qf16_add);
  early<Qf16, const Qf16&, const Qf16&>("Vqf16_vadd_Vqf16Vqf16", qf16_add);
  early<Qf16, V, V>("Vqf16_vsub_VhfVhf", qf16_sub);
  early<Qf16, const Qf16&, V>("Vqf16_vsub_Vqf16Vhf", qf16_sub);
  early<Qf16, const Qf16&, const Qf16&>("Vqf16_vsub_Vqf16Vqf16", qf16_sub);
  early("Vqf16_vsub_VhfVqf16", calculate<Half, Operation::kSubtract, Vector, Qf16>);
  early<Qf16, V, V>("Vqf16_vmpy_VhfVhf", qf16_mul);
  early<Qf16, const Qf16&, V>("Vqf16_vmpy_Vqf16Vhf", qf16_mul);
  early<Qf16, const Qf16&, const Qf16&>("Vqf16_vmpy_Vqf16Vqf16", qf16_mul);
  early("Vqf16_vmpy_VhfRhf", +[](V a, i32 r) { return qf16_mul(a, splat<i32>(r)); });
  early("Vqf16_vmpy_Vqf16Rhf", +[](const Qf16& a, i32 r) { return qf16_mul(a, splat<i32>(r)); });
  early("Vsf_equals_Vqf32", to_sf);
  early<Vector, const Qf16&>("Vhf_equals_Vqf16", to_hf);
  early<Vector, const Qf32Pair&>("Vhf_equals_Wqf32", to_hf);
  early("Vqf32_equals_Vsf", with_sign<Single, Vector, 1>);
  early("Vqf32_equals_Vqf32", +[](const Qf32& a) { return with_sign<Single, Vector, 1>(to_sf(a)); });
  early("Vqf32_vneg_Vsf", with_sign<Single, Vector, -1>);
  early("Vqf32_vneg_Vqf32", with_sign<Single, Qf32, -1>);
  early("Vqf32_vabs_Vsf", with_sign<Single, Vector, 0>);
  early("Vqf32_vabs_Vqf32", with_sign<Single, Qf32, 0>);
  early("Vqf16_equals_Vhf", with_sign<Half, Vector, 1>);
  early("Vqf16_equals_Vqf16", +[](const Qf16& a) { return with_sign<Half, Vector, 1>(to_hf(a)); });
  early("Vqf16_vneg_Vhf", with_sign<Half, Vector, -1>);
  early("Vqf16_vneg_Vqf16", with_sign<Half, Qf16, -1>);
  early("Vqf16_vabs_Vhf", with_sign<Half, Vector, 0>);
  early("Vqf16_vabs_Vqf16", with_sign<Half, Qf16, 0>);
  early("Vsf_equals_Vw", sf_from_int);
  early("Vw_equals_Vsf", int_from_sf);
  early("Vhf_equals_Vh", hf_from_int);
  early("Vh_equals_Vhf", int_from_hf);
  define("Vsf_vmax_VsfVsf", max_sf);
  define("Vsf_vmin_VsfVsf", min_sf);
  define("Vhf_vmax_VhfVhf", max_hf);
  define("Vhf_vmin_VhfVhf", min_hf);
  define("Q_vcmp_gt_VsfVsf", greater_sf);
  define("Q_vcmp_gt_VhfVhf", greater_hf);
}
// clang-format on

// IEEE lanes, and the integers that they convert to. Doubles hold every sum and product here well enough
// that rounding twice changes nothing.
struct Sf {
  using Bits = u32;
  static double value(u32 bits) { return std::bit_cast<float>(bits); }
  static u32 bits(double x) { return std::isnan(x) ? 0x7FFFFFFF : std::bit_cast<u32>(static_cast<float>(x)); }
};
struct Hf {
  using Bits = u16;
  static double value(u16 bits) { return half_to_float(bits); }
  static u16 bits(double x) { return std::isnan(x) ? 0x7FFF : float_to_half(static_cast<float>(x)); }
};
struct Bf {
  using Bits = u16;
  static double value(u32 bits) { return Sf::value(bits << 16); }
  static u16 bits(double x) {
    return std::isnan(x) ? 0x7FFF : (Sf::bits(x) + 0x7FFF + (Sf::bits(x) >> 16 & 1)) >> 16;
  }
};
template <class T>
struct Int {
  using Bits = T;
  static double value(T bits) { return bits; }
  static T bits(double x) {
    return std::isnan(x) ? std::numeric_limits<T>::max() : kSaturate<T>(std::nearbyint(x));
  }
};

template <class Format>
double at(V vector, int lane) {
  return Format::value(lanes<typename Format::Bits>(vector)[lane]);
}
template <class Format, class Lane>
Vector make_floats(Lane lane) {
  return make<typename Format::Bits>([&](int i) { return Format::bits(lane(i)); });
}

template <class To, class From, auto kOperation, class... Vectors>
Vector lanewise(const Vectors&... operands) {
  return make_floats<To>([&](int i) { return kOperation(at<From>(operands, i)...); });
}
// The even lanes' results go to the low vector.
template <class To, class From, auto kOperation, class... Vectors>
Pair widening(const Vectors&... operands) {
  const auto half = [&](int odd) {
    return make_floats<To>([&](int i) { return kOperation(at<From>(operands, 2 * i + odd)...); });
  };
  return {half(0), half(1)};
}
template <class To, class From>
Vector narrowing(V even, V odd) {
  return make_floats<To>([&](int i) { return at<From>(i % 2 == 0 ? even : odd, i / 2); });
}
template <class From>
Pair accumulate_products(W sums, V a, V b) {
  const Pair terms = widening<Sf, From, kMultiply>(a, b);
  return {lanewise<Sf, Sf, kAdd>(sums.low, terms.low), lanewise<Sf, Sf, kAdd>(sums.high, terms.high)};
}
Vector dot_halves(V sum, V a, V b) {
  return make_floats<Sf>([&](int i) {
    return at<Sf>(sum, i) + at<Hf>(a, 2 * i) * at<Hf>(b, 2 * i) + at<Hf>(a, 2 * i + 1) * at<Hf>(b, 2 * i + 1);
  });
}
// Bytes convert two to a word from each vector.
template <class T>
Vector bytes_from_halves(V a, V b) {
  return make_floats<Int<T>>([&](int i) { return at<Hf>(i % 4 < 2 ? a : b, i / 4 * 2 + i % 2); });
}
template <class T>
Pair halves_from_bytes(V a) {
  const auto half = [&](int high) {
    return make_floats<Hf>([&](int i) { return at<Int<T>>(a, i / 2 * 4 + 2 * high + i % 2); });
  };
  return {half(0), half(1)};
}
template <class Format, auto kComparison>
Predicate compare_floats(V a, V b) {
  return {make<typename Format::Bits>(
      [&](int i) { return kComparison(at<Format>(a, i), at<Format>(b, i)) ? -1 : 0; })};
}

constexpr auto kSame = [](double a) { return a; };
constexpr auto kFloatMax = [](double a, double b) {
  return std::isunordered(a, b) ? NAN : (a > b || (a == b && std::signbit(b)) ? a : b);
};
constexpr auto kFloatMin = [](double a, double b) { return -kFloatMax(-a, -b); };
constexpr auto kMultiplyAdd = [](double sum, double a, double b) { return sum + a * b; };

// clang-format off
void define_ieee() {
  early("Vsf_vadd_VsfVsf", lanewise<Sf, Sf, kAdd, Vector, Vector>);
  early("Vsf_vsub_VsfVsf", lanewise<Sf, Sf, hvx::kSubtract, Vector, Vector>);
  early("Vsf_vmpy_VsfVsf", lanewise<Sf, Sf, kMultiply, Vector, Vector>);
  early("Vhf_vadd_VhfVhf", lanewise<Hf, Hf, kAdd, Vector, Vector>);
  early("Vhf_vsub_VhfVhf", lanewise<Hf, Hf, hvx::kSubtract, Vector, Vector>);
  early("Vhf_vmpy_VhfVhf", lanewise<Hf, Hf, kMultiply, Vector, Vector>);
  early("Vhf_vmpyacc_VhfVhfVhf", lanewise<Hf, Hf, kMultiplyAdd, Vector, Vector, Vector>);
  early("Wsf_vadd_VhfVhf", widening<Sf, Hf, kAdd, Vector, Vector>);
  early("Wsf_vsub_VhfVhf", widening<Sf, Hf, hvx::kSubtract, Vector, Vector>);
  early("Wsf_vmpy_VhfVhf", widening<Sf, Hf, kMultiply, Vector, Vector>);
  early("Wsf_vmpyacc_WsfVhfVhf", accumulate_products<Hf>);
  early("Wsf_vadd_VbfVbf", widening<Sf, Bf, kAdd, Vector, Vector>);
  early("Wsf_vsub_VbfVbf", widening<Sf, Bf, hvx::kSubtract, Vector, Vector>);
  early("Wsf_vmpy_VbfVbf", widening<Sf, Bf, kMultiply, Vector, Vector>);
  early("Wsf_vmpyacc_WsfVbfVbf", accumulate_products<Bf>);
  early("Vsf_vdmpy_VhfVhf", +[](V a, V b) { return dot_halves(splat<i32>(INT32_MIN), a, b); });
  early("Vsf_vdmpyacc_VsfVhfVhf", dot_halves);
  early("Wsf_vcvt_Vhf", widening<Sf, Hf, kSame, Vector>);
  early("Vhf_vcvt_VsfVsf", narrowing<Hf, Sf>);
  early("Vbf_vcvt_VsfVsf", narrowing<Bf, Sf>);
  early("Vbf_equals_Wqf32", +[](const Qf32Pair& w) { return narrowing<Bf, Sf>(to_sf(w.even), to_sf(w.odd)); });
  early("Vh_vcvt_Vhf", lanewise<Int<i16>, Hf, kSame, Vector>);
  early("Vh_equals_Vhf_rnd", lanewise<Int<i16>, Hf, kSame, Vector>);
  early("Vuh_vcvt_Vhf", lanewise<Int<u16>, Hf, kSame, Vector>);
  early("Vhf_vcvt_Vh", lanewise<Hf, Int<i16>, kSame, Vector>);
  early("Vhf_vcvt_Vuh", lanewise<Hf, Int<u16>, kSame, Vector>);
  early("Vb_vcvt_VhfVhf", bytes_from_halves<i8>);
  early("Vub_vcvt_VhfVhf", bytes_from_halves<u8>);
  early("Whf_vcvt_Vb", halves_from_bytes<i8>);
  early("Whf_vcvt_Vub", halves_from_bytes<u8>);
  define("Vw_vfmv_Vw", [](V a) { return a; });
  define("Vsf_vabs_Vsf", +[](V a) { return Q6_V_vand_VV(a, splat<i32>(INT32_MAX)); });
  define("Vhf_vabs_Vhf", +[](V a) { return Q6_V_vand_VV(a, splat<i16>(INT16_MAX)); });
  define("Vsf_vfneg_Vsf", +[](V a) { return Q6_V_vxor_VV(a, splat<i32>(INT32_MIN)); });
  define("Vhf_vfneg_Vhf", +[](V a) { return Q6_V_vxor_VV(a, splat<i16>(INT16_MIN)); });
  define("Vsf_vfmax_VsfVsf", lanewise<Sf, Sf, kFloatMax, Vector, Vector>);
  define("Vsf_vfmin_VsfVsf", lanewise<Sf, Sf, kFloatMin, Vector, Vector>);
  define("Vhf_vfmax_VhfVhf", lanewise<Hf, Hf, kFloatMax, Vector, Vector>);
  define("Vhf_vfmin_VhfVhf", lanewise<Hf, Hf, kFloatMin, Vector, Vector>);
  define("Vbf_vmax_VbfVbf", lanewise<Bf, Bf, kFloatMax, Vector, Vector>);
  define("Vbf_vmin_VbfVbf", lanewise<Bf, Bf, kFloatMin, Vector, Vector>);
  define("Q_vcmp_gt_VbfVbf", compare_floats<Bf, kGreater>);
  define("Q_vcmp_eq_VsfVsf", compare_floats<Sf, kEqual>);
  define("Q_vcmp_eq_VhfVhf", compare_floats<Hf, kEqual>);
}
// clang-format on

}  // namespace

void define_vector_float_forms() {
  define_qfloat();
  define_ieee();
}

}  // namespace hexatile::sim::emulator
