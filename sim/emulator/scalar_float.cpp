// Scalar floating point, rounding to nearest. USR's exception flags are not kept.
#include <bit>
#include <cmath>

#include "sim/emulator/arithmetic.h"
#include "sim/emulator/micro_op.h"

namespace hexatile::sim::emulator {
namespace {

constexpr u64 kDoubleSign = u64{1} << 63;

// NaN gives all ones, and anything else out of range saturates.
template <class Integer, class Float, bool kChop>
Integer to_integer(Float value) {
  if (std::isnan(value)) return static_cast<Integer>(-1);
  const double whole = kChop ? std::trunc(value) : std::nearbyint(value);
  return saturate<Integer>(static_cast<i128>(std::clamp(whole, -0x1p100, 0x1p100)));
}

template <class To, class From>
To convert(From value) {
  return static_cast<To>(value);
}

// Minimum or maximum. If one operand is NaN the result is the other, and -0 is less than +0.
template <class Float, bool kLarger>
Float extreme(Float a, Float b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == kLarger ? b : a;
}

template <class Float>
bool is_in_classes(Float value, u32 classes) {
  constexpr std::array kClasses{FP_ZERO, FP_NORMAL, FP_SUBNORMAL, FP_INFINITE, FP_NAN};
  return (classes >> (std::ranges::find(kClasses, std::fpclassify(value)) - kClasses.begin()) & 1) != 0;
}

// A product of doubles takes four instructions, each for some halves of the significands.
u64 high_significand(u64 bits) { return (bits >> 32 & 0xFFFFF) | 0x100000; }
int exponent_field(double value) { return std::bit_cast<u64>(value) >> 52 & 0x7FF; }

u64 multiply_low_halves(u64 a, u64 b) {
  const u64 product = (a & UINT32_MAX) * (b & UINT32_MAX);
  return (product >> 32) << 1 | ((product & UINT32_MAX) != 0 ? 1 : 0);  // the last bit is sticky
}

double multiply_high_halves(u64 lower_terms, double a, double b) {
  if (a == 0 || b == 0 || !std::isfinite(a) || !std::isfinite(b)) return a * b;
  const double sign = std::signbit(a) != std::signbit(b) ? -1 : 1;
  if (!std::isnormal(a) || !std::isnormal(b)) return sign * 0;
  const u64 high = high_significand(std::bit_cast<u64>(a)) * high_significand(std::bit_cast<u64>(b));
  const i128 sum = (i128{high} << 33) + lower_terms;
  // 64 bits with a sticky one fit a long double, so the result is rounded once.
  const u64 kept = static_cast<u64>(sum >> 12) | ((sum & 0xFFF) != 0 ? 1 : 0);
  const int exponent = exponent_field(a) + exponent_field(b) - 2 * (1023 + 52) + 31 + 12;
  return sign * static_cast<double>(std::ldexp(static_cast<long double>(kept), exponent));
}

// Rescales a subnormal factor and its large partner, so that the steps above see normal numbers.
u64 fix_factor(double a, double b) {
  const auto is_large = [](double x) { return std::isnormal(x) && exponent_field(x) >= 512; };
  if (std::fpclassify(a) == FP_SUBNORMAL && is_large(b)) return std::bit_cast<u64>(a * 0x1p52);
  if (std::fpclassify(b) == FP_SUBNORMAL && is_large(a)) return std::bit_cast<u64>(a * 0x1p-52);
  return std::bit_cast<u64>(a);
}

// Division is inline code: it rescales both operands, estimates the reciprocal, refines it with the :lib
// forms of multiply-add, and undoes the scaling in the last of them.
struct Division {
  float numerator;
  float denominator;
  float reciprocal = 1;
  u32 scale = 0;  // the power of two that the quotient lacks, as a signed byte
};

int biased_exponent(float value) { return std::max<int>(std::bit_cast<u32>(value) >> 23 & 255, 1); }

Division prepare_division(float n, float d) {
  if (std::isnan(n / d)) return {NAN, NAN, NAN};
  if (!std::isfinite(n) || !std::isfinite(d) || n == 0 || d == 0) return {n / d, 1};
  const int quotient_exponent = biased_exponent(n) - biased_exponent(d) + 127;
  Division result{n, d};
  if (quotient_exponent <= 23) {
    result = {n * 0x1p64F, d * 0x1p-64F, 1, 0x80};
  } else if (quotient_exponent > 230) {
    result = {n * 0x1p-32F, d * 0x1p32F, 1, 0x40};
  } else if (biased_exponent(n) <= 25) {
    result = {n * 0x1p64F, d * 0x1p64F};
  } else if (biased_exponent(d) <= 1) {
    result = {n * 0x1p32F, d * 0x1p32F};
  } else if (biased_exponent(d) > 252) {
    result = {n * 0x1p-32F, d * 0x1p-32F};
  }
  // Eight bits of the reciprocal of the middle of one of 128 intervals. In two intervals the hardware's table
  // rounds the other way.
  const u32 bits = std::bit_cast<u32>(result.denominator);
  const u32 interval = bits >> 16 & 127;
  const u32 estimate =
      std::lround(512 / (1 + (interval + 0.5) / 128)) - 256 + (interval == 112) - (interval == 127);
  result.reciprocal = std::bit_cast<float>(
      (bits & 0x80000000) | (253 - biased_exponent(result.denominator) & 255) << 23 | estimate << 15 | 1);
  return result;
}

// A square root starts likewise, from a rescaled radicand and an estimate of its reciprocal root.
struct SquareRoot {
  float radicand;
  float reciprocal_root;
  u32 scale = 0;
};

SquareRoot prepare_square_root(float x) {
  if (std::isnan(x) || x < 0) return {NAN, NAN};
  if (std::isinf(x)) return {-INFINITY, -INFINITY};
  if (x == 0) return {x, 1};
  SquareRoot result = biased_exponent(x) <= 24 ? SquareRoot{x * 0x1p64F, 0, 0xE0} : SquareRoot{x, 0};
  // Eight bits for the middle of one of 128 intervals, which cover an odd and an even exponent.
  const u32 interval = std::bit_cast<u32>(result.radicand) >> 17 & 127;
  const u32 estimate =
      std::lround(512 / std::sqrt((1 + (interval % 64 + 0.5) / 64) * (interval < 64 ? 2 : 1))) - 256;
  const u32 exponent = 126 - ((biased_exponent(result.radicand) - 127) >> 1);
  result.reciprocal_root = std::bit_cast<float>(exponent << 23 | estimate << 15);
  return result;
}

// The :lib multiply-add never overflows, gives 0 for inf - inf, and keeps a zero addend's sign if the product
// is 0.
float library_multiply_add(float x, float a, float b) {
  if (x == 0 && (a == 0 || b == 0) && !std::isnan(a * b)) return x;
  if (std::isinf(x) && std::isinf(a * b) && std::signbit(x) != std::signbit(a * b)) return 0;
  const float sum = std::fma(a, b, x);
  return std::isinf(sum) && !std::isinf(x) && !std::isinf(a) && !std::isinf(b) ? std::nextafter(sum, 0.0F)
                                                                               : sum;
}

float scaled_multiply_add(float x, float a, float b, i8 scale) {
  if (x == 0 && (a == 0 || b == 0) && !std::isnan(a * b)) return x;
  return static_cast<float>(std::ldexp(static_cast<long double>(a) * b + x, scale));
}

template <class Float>
void define_arithmetic(const std::string& f, const std::string& operand) {
  const std::string operands = "(" + operand + "," + operand + ")";
  const auto row = [&](const std::string& form, auto function) {
    define(form.c_str(), function, kLateResult);
  };
  row(operand + "=" + f + "add" + operands, [](Float a, Float b) { return a + b; });
  row(operand + "=" + f + "sub" + operands, [](Float a, Float b) { return a - b; });
  row(operand + "=" + f + "max" + operands, extreme<Float, true>);
  row(operand + "=" + f + "min" + operands, extreme<Float, false>);
  row("p=" + f + "cmp.eq" + operands, [](Float a, Float b) { return a == b; });
  row("p=" + f + "cmp.gt" + operands, [](Float a, Float b) { return a > b; });
  row("p=" + f + "cmp.ge" + operands, [](Float a, Float b) { return a >= b; });
  row("p=" + f + "cmp.uo" + operands, [](Float a, Float b) { return std::isunordered(a, b); });
  row("p=" + f + "class(" + operand + ",R)", is_in_classes<Float>);
  const auto conversions = [&]<class Integer>(const std::string& i, const std::string& integer) {
    const std::string to_whole = integer + "=convert_" + f + "2" + i + "(" + operand + ")";
    row(to_whole, to_integer<Integer, Float, false>);
    row(to_whole + ":chop", to_integer<Integer, Float, true>);
    row(operand + "=convert_" + i + "2" + f + "(" + integer + ")", convert<Float, Integer>);
  };
  conversions.template operator()<i32>("w", "R");
  conversions.template operator()<u32>("uw", "R");
  conversions.template operator()<i64>("d", "P");
  conversions.template operator()<u64>("ud", "P");
}

}  // namespace

// clang-format off
void define_scalar_float_forms() {
  define_arithmetic<float>("sf", "R");
  define_arithmetic<double>("df", "P");
  define("P=convert_sf2df(R)", convert<double, float>, kLateResult);
  define("R=convert_df2sf(P)", convert<float, double>, kLateResult);
  define("R=sfmpy(R,R)", [](float a, float b) { return a * b; }, kLateResult);
  define("R+=sfmpy(R,R)", [](float x, float a, float b) { return std::fma(a, b, x); }, kLateResult);
  define("R-=sfmpy(R,R)", [](float x, float a, float b) { return std::fma(-a, b, x); }, kLateResult);
  define("R+=sfmpy(R,R):lib", library_multiply_add, kLateResult);
  define("R-=sfmpy(R,R):lib", [](float x, float a, float b) { return library_multiply_add(x, -a, b); }, kLateResult);
  define("R+=sfmpy(R,R,p):scale", scaled_multiply_add, kLateResult);
  define("R=sffixupn(R,R)", [](float n, float d) { return prepare_division(n, d).numerator; }, kLateResult);
  define("R=sffixupd(R,R)", [](float n, float d) { return prepare_division(n, d).denominator; }, kLateResult);
  define("R=sfrecipa(R,R)", [](float n, float d) { return prepare_division(n, d).reciprocal; }, kLateResult);
  define("p=sfrecipa(R,R)", [](float n, float d) { return prepare_division(n, d).scale; }, kLateResult);
  define("R=sffixupr(R)", [](float x) { return prepare_square_root(x).radicand; }, kLateResult);
  define("R=sfinvsqrta(R)", [](float x) { return prepare_square_root(x).reciprocal_root; }, kLateResult);
  define("p=sfinvsqrta(R)", [](float x) { return prepare_square_root(x).scale; }, kLateResult);
  define("R=sfmake(R):pos", [](u32 a) { return ((127 - 6) << 23) + (a << 17); });
  define("R=sfmake(R):neg", [](u32 a) { return ((127 - 6) << 23) + (a << 17) + 0x80000000; });
  define("P=dfmake(R):pos", [](u32 a) { return (u64{1023 - 6} << 52) + (u64{a} << 46); });
  define("P=dfmake(R):neg", [](u32 a) { return (u64{1023 - 6} << 52) + (u64{a} << 46) + kDoubleSign; });
  define("P=dfmpyfix(P,P)", fix_factor, kLateResult);
  define("P=dfmpyll(P,P)", multiply_low_halves, kLateResult);
  define("P+=dfmpylh(P,P)", [](u64 x, u64 a, u64 b) { return x + ((a & UINT32_MAX) * high_significand(b) << 1); }, kLateResult);
  define("P+=dfmpyhh(P,P)", multiply_high_halves, kLateResult);
}
// clang-format on

}  // namespace hexatile::sim::emulator
