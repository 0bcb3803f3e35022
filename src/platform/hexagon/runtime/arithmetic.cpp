// What the compiler calls for arithmetic that Hexagon has no instruction for. Floats round to nearest even.
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/half.h"

namespace {

template <class T>
struct Division {
  T quotient;
  T remainder;
};

// One step for each bit of the quotient. Dividing by zero gives a quotient of all ones.
template <class T>
  requires std::is_unsigned_v<T>
Division<T> divide(T dividend, T divisor) {
  if (dividend < divisor) return {0, dividend};
  if (divisor == 0) return {~T{0}, dividend};
  if (std::has_single_bit(divisor)) return {dividend >> std::countr_zero(divisor), dividend & (divisor - 1)};
  const int steps = std::countl_zero(divisor) - std::countl_zero(dividend);
  divisor <<= steps;
  T quotient = 0;
  for (int step = 0; step <= steps; ++step, divisor >>= 1) {
    const bool fits = dividend >= divisor;
    if (fits) dividend -= divisor;
    quotient = 2 * quotient + fits;
  }
  return {quotient, dividend};
}

template <class T>
  requires std::is_signed_v<T>
Division<T> divide(T dividend, T divisor) {
  using Unsigned = std::make_unsigned_t<T>;
  const auto negate_if = [](bool negate, Unsigned value) { return negate ? 0 - value : value; };
  const auto [quotient, remainder] =
      divide(negate_if(dividend < 0, dividend), negate_if(divisor < 0, divisor));
  return {static_cast<T>(negate_if((dividend < 0) != (divisor < 0), quotient)),
          static_cast<T>(negate_if(dividend < 0, remainder))};
}

// The magnitude of a finite, non-zero float: significand * 2^(exponent - kFraction), with bit kFraction set.
template <class Float>
struct Unpacked {
  using Bits = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
  static constexpr int kFraction = std::numeric_limits<Float>::digits - 1;
  static constexpr int kBias = std::numeric_limits<Float>::max_exponent - 1;
  static constexpr Bits kOne = Bits{1} << kFraction;
  static constexpr Bits kSign = ~(~Bits{0} >> 1);

  explicit Unpacked(Float value) {
    const Bits magnitude = std::bit_cast<Bits>(value) & ~kSign;
    const bool normal = magnitude >= kOne;
    const int shift = normal ? 0 : std::countl_zero(magnitude) - std::countl_zero(kOne);
    significand = (magnitude << shift) % kOne + kOne;
    exponent = (normal ? static_cast<int>(magnitude >> kFraction) : 1 - shift) - kBias;
  }

  // `digits` is a significand with one more bit below it; `inexact` says that others were lost.
  static Float round(Bits digits, int exponent, bool inexact) {
    if (exponent > kBias) return std::numeric_limits<Float>::infinity();
    if (const int lost = 1 - kBias - exponent; lost > 0) {
      if (lost > kFraction + 1) return 0;
      inexact |= std::countr_zero(digits) < lost;
      digits >>= lost;
      exponent += lost;
    }
    const bool up = (digits & 1) != 0 && (inexact || (digits & 2) != 0);
    // The leading one, and any carry out of rounding, add themselves to the exponent field.
    return std::bit_cast<Float>(static_cast<Bits>(exponent + kBias - 1) * kOne + digits / 2 + up);
  }

  Bits significand;
  int exponent;
};

template <class Float>
Float divide_magnitudes(Float dividend, Float divisor) {
  using Limits = std::numeric_limits<Float>;
  if (__builtin_isnan(dividend) || __builtin_isnan(divisor)) return Limits::quiet_NaN();
  const bool huge = __builtin_isinf(dividend) || divisor == 0;
  const bool tiny = __builtin_isinf(divisor) || dividend == 0;
  if (huge) return tiny ? Limits::quiet_NaN() : Limits::infinity();
  if (tiny) return 0;

  Unpacked<Float> rest(dividend);
  const Unpacked<Float> unit(divisor);
  if (rest.significand < unit.significand) rest.significand *= 2, --rest.exponent;
  typename Unpacked<Float>::Bits digits = 0;
  for (int digit = 0; digit <= Limits::digits; ++digit, rest.significand *= 2) {
    const bool fits = rest.significand >= unit.significand;
    if (fits) rest.significand -= unit.significand;
    digits = 2 * digits + fits;
  }
  return Unpacked<Float>::round(digits, rest.exponent - unit.exponent, rest.significand != 0);
}

template <class Float>
Float divide_floats(Float dividend, Float divisor) {
  const Float magnitude = divide_magnitudes(dividend, divisor);
  return __builtin_signbit(dividend) != __builtin_signbit(divisor) ? -magnitude : magnitude;
}

template <class Float>
Float square_root(Float value) {
  if (value < 0) return std::numeric_limits<Float>::quiet_NaN();
  if (value == 0 || !__builtin_isfinite(value)) return value;

  using Parts = Unpacked<Float>;
  const Parts parts(value);
  typename Parts::Bits rest = parts.significand << (1 + (parts.exponent & 1));
  typename Parts::Bits digits = 0;
  for (auto bit = 2 * Parts::kOne; bit != 0; bit /= 2, rest *= 2) {
    if (rest >= 2 * digits + bit) {
      rest -= 2 * digits + bit;
      digits += bit;
    }
  }
  return Parts::round(digits, parts.exponent >> 1, rest != 0);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

uint32_t __hexagon_udivsi3(uint32_t a, uint32_t b) { return divide(a, b).quotient; }
uint32_t __hexagon_umodsi3(uint32_t a, uint32_t b) { return divide(a, b).remainder; }
int32_t __hexagon_divsi3(int32_t a, int32_t b) { return divide(a, b).quotient; }
int32_t __hexagon_modsi3(int32_t a, int32_t b) { return divide(a, b).remainder; }
uint64_t __hexagon_udivdi3(uint64_t a, uint64_t b) { return divide(a, b).quotient; }
uint64_t __hexagon_umoddi3(uint64_t a, uint64_t b) { return divide(a, b).remainder; }
int64_t __hexagon_divdi3(int64_t a, int64_t b) { return divide(a, b).quotient; }
int64_t __hexagon_moddi3(int64_t a, int64_t b) { return divide(a, b).remainder; }

float __hexagon_divsf3(float a, float b) { return divide_floats(a, b); }
double __hexagon_divdf3(double a, double b) { return divide_floats(a, b); }
float __hexagon_sqrtf(float value) { return square_root(value); }
double __hexagon_sqrtdf2(double value) { return square_root(value); }
[[gnu::alias("__hexagon_sqrtdf2")]] double sqrt(double);

// A half travels in the low bits of a register, and the callee must not trust the rest.
float __extendhfsf2(uint32_t half) { return hexatile::half_to_float(static_cast<uint16_t>(half)); }
uint32_t __truncsfhf2(float value) { return hexatile::float_to_half(value); }

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
