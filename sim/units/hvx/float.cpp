#include "sim/units/hvx/float_lanes.h"

namespace hexatile::hvx {
namespace {

using namespace sim::hvx;
using enum Operation;

template <class Format, Operation Op>
Vector converted(const Vector& a, const Vector& b) {
  return convert<Format>(calculate<Format, Op>(a, b));
}

template <class Format>
[[gnu::flatten]] Vector from_integers(const Vector& value) {
  return make_vector<Format>([&](uint32_t i) {
    const int32_t integer = static_cast<std::make_signed_t<typename Format::Bits>>(bits_at<Format>(value, i));
    const int32_t excess = integer >= 1 << kPoint || integer <= -(1 << kPoint) ? 3 : 0;
    return Qfloat<Format, true>::to_ieee({shift_sticky(integer, excess), kPoint + excess});
  });
}

template <class Format>
[[gnu::flatten]] Vector to_integers(const Vector& value) {
  return make_vector<Format>([&](uint32_t i) {
    constexpr int32_t kSignBit = Qfloat<Format, false>::kSignBit;
    const Number x = number_at<Format, false>(value, i);
    const uint32_t top_aligned = static_cast<uint32_t>(magnitude_of(x.significand)) << (30 - kPoint);
    const uint32_t whole = top_aligned >> std::min(std::max(30 - x.exponent, 0), 31);
    if (x.exponent >= kSignBit) return (1U << kSignBit) - (x.significand < 0 ? 0 : 1);
    return x.significand < 0 ? 0 - whole : whole;
  });
}

}  // namespace

Qf32 qf32_add(const Vector& a, const Vector& b) { return calculate<Single, kAdd>(a, b); }
Qf32 qf32_add(const Qf32& a, const Vector& b) { return calculate<Single, kAdd>(a, b); }
Qf32 qf32_add(const Qf32& a, const Qf32& b) { return calculate<Single, kAdd>(a, b); }
Qf32 qf32_sub(const Vector& a, const Vector& b) { return calculate<Single, kSubtract>(a, b); }
Qf32 qf32_sub(const Qf32& a, const Vector& b) { return calculate<Single, kSubtract>(a, b); }
Qf32 qf32_sub(const Qf32& a, const Qf32& b) { return calculate<Single, kSubtract>(a, b); }
Qf32 qf32_mul(const Vector& a, const Vector& b) { return calculate<Single, kMultiply>(a, b); }
Qf32 qf32_mul(const Qf32& a, const Qf32& b) { return calculate<Single, kMultiply>(a, b); }

Qf32Pair qf32_mul_hf(const Vector& a, const Vector& b) { return widening_product(a, b); }

Qf16 qf16_add(const Vector& a, const Vector& b) { return calculate<Half, kAdd>(a, b); }
Qf16 qf16_add(const Qf16& a, const Vector& b) { return calculate<Half, kAdd>(a, b); }
Qf16 qf16_add(const Qf16& a, const Qf16& b) { return calculate<Half, kAdd>(a, b); }
Qf16 qf16_sub(const Vector& a, const Vector& b) { return calculate<Half, kSubtract>(a, b); }
Qf16 qf16_sub(const Qf16& a, const Vector& b) { return calculate<Half, kSubtract>(a, b); }
Qf16 qf16_sub(const Qf16& a, const Qf16& b) { return calculate<Half, kSubtract>(a, b); }
Qf16 qf16_mul(const Vector& a, const Vector& b) { return calculate<Half, kMultiply>(a, b); }
Qf16 qf16_mul(const Qf16& a, const Vector& b) { return calculate<Half, kMultiply>(a, b); }
Qf16 qf16_mul(const Qf16& a, const Qf16& b) { return calculate<Half, kMultiply>(a, b); }

Vector to_sf(const Qf32& value) { return convert<Single>(value); }

Vector to_hf(const Qf16& value) { return convert<Half>(value); }

Vector to_hf(const Qf32Pair& value) {
  return dispatch_on_version([&]<bool Exact>() {
    return make_vector<Single>([&](uint32_t i) {
      return Qfloat<Half, Exact>::to_ieee(number_at<Single, Exact>(value.even, i)) |
             Qfloat<Half, Exact>::to_ieee(number_at<Single, Exact>(value.odd, i)) << 16;
    });
  });
}

Vector add_sf(const Vector& a, const Vector& b) { return converted<Single, kAdd>(a, b); }
Vector sub_sf(const Vector& a, const Vector& b) { return converted<Single, kSubtract>(a, b); }
Vector mul_sf(const Vector& a, const Vector& b) { return converted<Single, kMultiply>(a, b); }
Vector add_hf(const Vector& a, const Vector& b) { return converted<Half, kAdd>(a, b); }
Vector sub_hf(const Vector& a, const Vector& b) { return converted<Half, kSubtract>(a, b); }
Vector mul_hf(const Vector& a, const Vector& b) { return converted<Half, kMultiply>(a, b); }

Vector mul_add_sf(const Vector& a, const Vector& b, const Vector& c) {
  return convert<Single>(calculate<Single, kAdd>(calculate<Single, kMultiply>(a, b), c));
}

Vector max_sf(const Vector& a, const Vector& b) { return compare_and_choose<Single>(a, b, kLarger); }
Vector min_sf(const Vector& a, const Vector& b) { return compare_and_choose<Single>(a, b, kSmaller); }
Vector max_hf(const Vector& a, const Vector& b) { return compare_and_choose<Half>(a, b, kLarger); }
Vector min_hf(const Vector& a, const Vector& b) { return compare_and_choose<Half>(a, b, kSmaller); }
Predicate greater_sf(const Vector& a, const Vector& b) {
  return Predicate{compare_and_choose<Single>(a, b, kMask)};
}
Predicate greater_hf(const Vector& a, const Vector& b) {
  return Predicate{compare_and_choose<Half>(a, b, kMask)};
}

Vector sf_from_int(const Vector& value) { return from_integers<Single>(value); }
Vector int_from_sf(const Vector& value) { return to_integers<Single>(value); }
Vector hf_from_int(const Vector& value) { return from_integers<Half>(value); }
Vector int_from_hf(const Vector& value) { return to_integers<Half>(value); }

}  // namespace hexatile::hvx
