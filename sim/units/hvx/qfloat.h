#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

// One lane of qfloat arithmetic, in integers and without branches, so that loops over it vectorise.
namespace hexatile::sim::hvx {

struct Single {
  using Bits = uint32_t;
  static constexpr int32_t kFraction = 23;
  static constexpr int32_t kBias = 127;
};
struct Half {
  using Bits = uint16_t;
  static constexpr int32_t kFraction = 10;
  static constexpr int32_t kBias = 15;
};

// significand * 2^(exponent - kPoint), with |significand| < 2^(kPoint + 1). It need not be normalised.
struct Number {
  int32_t significand;
  int32_t exponent;
};
inline constexpr int32_t kPoint = 28;

// From v79: the exponent of infinity, or of NaN where the significand is 0.
inline constexpr int32_t kNotFinite = 1024;

constexpr int32_t magnitude_of(int32_t x) { return x < 0 ? -x : x; }

// The place of the highest set bit, and far below zero if there is none.
inline int32_t top_bit(int32_t magnitude) {
  // AVX2 cannot count zeros, but it can convert. The mask keeps rounding from carrying.
  return (std::bit_cast<int32_t>(static_cast<float>(magnitude & ~(magnitude >> 1))) >> 23) - 127;
}

// The lowest bit records whether anything was shifted out.
constexpr int32_t shift_sticky(int32_t value, int32_t bits) {
  const int32_t kept = value >> std::min(bits, 31);
  return kept | (kept << std::min(bits, 31) != value ? 1 : 0);
}

// `Exact` is the arithmetic of v79 and later.
template <class Format, bool Exact>
struct Qfloat {
  static constexpr int32_t kFraction = Format::kFraction;
  static constexpr int32_t kBias = Format::kBias;
  static constexpr int32_t kSignBit = 8 * sizeof(typename Format::Bits) - 1;
  static constexpr int32_t kInfinity = (2 * kBias + 1) << kFraction;
  // The hidden bits act as IEEE's guard, round and sticky bits.
  static constexpr int32_t kLastBit = 1 << (kPoint - kFraction - (Exact ? 3 : 0));

  static Number from_ieee(uint32_t bits) {
    const auto magnitude = static_cast<int32_t>(bits & ((1U << kSignBit) - 1));
    const int32_t field = std::max(magnitude >> kFraction, 1);
    int32_t significand = (magnitude - ((field - 1) << kFraction)) << (kPoint - kFraction);
    if (Exact && magnitude > kInfinity) significand = 0;
    return {bits >> kSignBit != 0 ? -significand : significand,
            Exact && magnitude >= kInfinity ? kNotFinite : field - kBias};
  }

  // A lane holds the significand's high bits above the exponent. Up to v75 the bits below those are always
  // kImpliedBits; from v79 they are hidden in the register, with a flag for infinity and NaN.
  static constexpr int32_t kExponentBits = kSignBit - kFraction;
  static constexpr int32_t kLowBits = kPoint + 1 - kFraction;
  static constexpr uint32_t kImpliedBits = 8;
  static constexpr uint32_t kNotFiniteFlag = 16;

  static uint32_t lane_bits(Number x) {
    return static_cast<uint32_t>(x.significand >> kLowBits) << kExponentBits |
           (std::min(x.exponent, kBias + 1) + kBias);
  }
  static uint32_t hidden_bits(Number x) {
    if (!Exact) return kImpliedBits;
    return (x.significand >> (kLowBits - 4) & 15) | (x.exponent == kNotFinite ? kNotFiniteFlag : 0);
  }
  static Number from_lane(uint32_t bits, uint32_t hidden) {
    if (!Exact) hidden = kImpliedBits;
    const int32_t high = static_cast<int32_t>(bits << (31 - kSignBit)) >> (31 - kFraction);
    return {
        high * (1 << kLowBits) + static_cast<int32_t>((hidden & 15) << (kLowBits - 4)),
        (hidden & kNotFiniteFlag) != 0 ? kNotFinite : static_cast<int32_t>(bits & (2 * kBias + 1)) - kBias};
  }

  // To nearest, ties to even.
  static uint32_t to_ieee(Number x) {
    const int32_t magnitude = magnitude_of(x.significand);
    const int32_t field =
        std::min(std::max(x.exponent - kPoint + top_bit(magnitude) + kBias, 1), 2 * kBias + 1);
    // Two bits below the result's last are kept for rounding.
    const int32_t excess = field - kBias - kFraction - 2 - (x.exponent - kPoint);
    const int32_t scaled = shift_sticky(magnitude, std::max(excess, 0)) << std::min(std::max(-excess, 0), 31);
    const int32_t rounded = (scaled + 1 + (scaled >> 2 & 1)) >> 2;
    int32_t result = field > 2 * kBias ? kInfinity : ((field - 1) << kFraction) + rounded;
    result = magnitude == 0 ? 0 : std::min(result, Exact ? kInfinity : kInfinity - 1);
    if (Exact && x.exponent == kNotFinite) result = magnitude == 0 ? kInfinity | (kInfinity >> 1) : kInfinity;
    return static_cast<uint32_t>(result) | (x.significand < 0 ? 1U << kSignBit : 0);
  }

  // Fits a magnitude below 4 to the format. Up to v75 the last bit is implied, and always 1.
  static Number fit(bool negative, int32_t magnitude, int32_t exponent) {
    const int32_t shift = std::max(magnitude >> (kPoint + 1), -kBias - exponent);
    magnitude = Exact ? shift_sticky(magnitude, shift) : magnitude >> std::min(shift, 31);
    exponent += shift;
    const bool overflows = exponent > kBias + 1 && (!Exact || magnitude != 0);
    if (overflows) magnitude = (2 << kPoint) - 1;
    const bool odd = !Exact || (magnitude & (kLastBit - 1)) != 0;
    magnitude = (magnitude & -kLastBit) | (odd ? kLastBit : 0);
    return {negative ? -magnitude : magnitude,
            Exact && overflows ? kNotFinite : std::min(exponent, kBias + 1)};
  }

  // The operand with the larger exponent is normalised as far as the other's exponent. The sum is not.
  static Number add(Number a, Number b) {
    const bool ordered = a.exponent > b.exponent;
    const int32_t large = ordered ? a.significand : b.significand;
    const int32_t small = ordered ? b.significand : a.significand;
    const int32_t high = std::max(a.exponent, b.exponent);
    const int32_t gap = high - std::min(a.exponent, b.exponent);
    const int32_t raise =
        std::min(large == 0 && Exact ? gap : std::min(kPoint - top_bit(magnitude_of(large)), kPoint), gap);
    const int32_t sum = (large << std::min(raise, 31)) + shift_sticky(small, gap - raise);
    const Number result = fit(sum < 0, magnitude_of(sum), high - raise);
    const bool not_finite = Exact && high == kNotFinite;
    const bool undefined = gap == 0 && (small == 0 || (small ^ large) < 0);
    return {not_finite ? (undefined ? 0 : large) : result.significand,
            not_finite ? kNotFinite : result.exponent};
  }

  static Number subtract(Number a, Number b) { return add(a, {-b.significand, b.exponent}); }

  static Number multiply(Number a, Number b) {
    const uint64_t product = uint64_t{static_cast<uint32_t>(magnitude_of(a.significand))} *
                             static_cast<uint32_t>(magnitude_of(b.significand));
    const int32_t sticky = Exact && static_cast<uint32_t>(product) << (32 - kPoint) != 0 ? 1 : 0;
    const bool negative = (a.significand ^ b.significand) < 0;
    const Number result =
        fit(negative, static_cast<int32_t>(product >> kPoint) | sticky, a.exponent + b.exponent);
    const bool not_finite = Exact && std::max(a.exponent, b.exponent) == kNotFinite;
    const int32_t infinite =
        a.significand == 0 || b.significand == 0 ? 0 : (negative ? -1 : 1) * (1 << kPoint);
    return {not_finite ? infinite : result.significand, not_finite ? kNotFinite : result.exponent};
  }
};

}  // namespace hexatile::sim::hvx
