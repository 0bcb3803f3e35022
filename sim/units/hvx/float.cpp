#include <type_traits>

#include "platform/hvx.h"
#include "sim/units/hvx/qfloat.h"

namespace hexatile::hvx {
namespace {

using model::Half;
using model::Number;
using model::Qfloat;
using model::Resource;
using model::Single;

template <class Format>
constexpr uint32_t kLanes = kVectorBytes / sizeof(typename Format::Bits);
template <class Format>
using Register = model::Qfloats<kLanes<Format>>;

template <class Format>
uint32_t bits_at(const Vector& vector, uint32_t lane) {
  typename Format::Bits bits;
  __builtin_memcpy(&bits, reinterpret_cast<const std::byte*>(&vector) + lane * sizeof(bits), sizeof(bits));
  return bits;
}

template <class Format, class Lane>
Vector make_vector(Lane lane) {
  std::array<typename Format::Bits, kLanes<Format>> result;
  for (uint32_t i = 0; i < kLanes<Format>; ++i) result[i] = static_cast<Format::Bits>(lane(i));
  return std::bit_cast<Vector>(result);
}

template <class Format, class Lane>
Register<Format> make_register(Lane lane) {
  Register<Format> result;
  for (uint32_t i = 0; i < kLanes<Format>; ++i) {
    const Number number = lane(i);
    result.significands[i] = number.significand;
    result.exponents[i] = number.exponent;
  }
  return result;
}

template <class Format, bool Exact, class Operand>
Number number_at(const Operand& operand, uint32_t lane) {
  if constexpr (std::is_same_v<Operand, Vector>) {
    return Qfloat<Format, Exact>::from_ieee(bits_at<Format>(operand, lane));
  } else {
    return {operand.significands[lane], operand.exponents[lane]};
  }
}

template <class Body>
[[gnu::flatten]] auto in_this_generation(Body body) {
  return model::version() >= 79 ? body.template operator()<true>() : body.template operator()<false>();
}

enum class Operation : uint8_t { kAdd, kSubtract, kMultiply };
using enum Operation;

template <class Format, Operation Op, class A, class B>
Register<Format> calculate(const A& a, const B& b) {
  return in_this_generation([&]<bool Exact>() {
    return make_register<Format>([&](uint32_t i) {
      const Number x = number_at<Format, Exact>(a, i);
      const Number y = number_at<Format, Exact>(b, i);
      if constexpr (Op == kAdd) return Qfloat<Format, Exact>::add(x, y);
      if constexpr (Op == kSubtract) return Qfloat<Format, Exact>::subtract(x, y);
      return Qfloat<Format, Exact>::multiply(x, y);
    });
  });
}

template <class Format>
Vector convert(const Register<Format>& value) {
  return in_this_generation([&]<bool Exact>() {
    return make_vector<Format>(
        [&](uint32_t i) { return Qfloat<Format, Exact>::to_ieee(number_at<Format, Exact>(value, i)); });
  });
}

template <class Format, Operation Op, class A, class B>
Register<Format> in_register(const A& a, const B& b) {
  model::count(Op == kMultiply ? Resource::kDoubleMultiply : Resource::kShift);
  return calculate<Format, Op>(a, b);
}

template <class Format, Operation Op>
Vector converted(const Vector& a, const Vector& b) {
  model::count(Resource::kWholePacket, 2);
  return convert<Format>(calculate<Format, Op>(a, b));
}

// An integer that orders as the float does.
template <class Format>
int32_t rank(uint32_t bits) {
  const auto word = static_cast<int32_t>(bits << (32 - 8 * sizeof(typename Format::Bits)));
  return word < 0 ? word ^ INT32_MAX : word;
}

template <class Format, class Choose>
Vector by_order(const Vector& a, const Vector& b, Choose choose) {
  model::count(Resource::kAlu);
  return make_vector<Format>([&](uint32_t i) {
    const uint32_t x = bits_at<Format>(a, i);
    const uint32_t y = bits_at<Format>(b, i);
    return choose(rank<Format>(x) > rank<Format>(y), x, y);
  });
}
constexpr auto kLarger = [](bool greater, uint32_t x, uint32_t y) { return greater ? x : y; };
constexpr auto kSmaller = [](bool greater, uint32_t x, uint32_t y) { return greater ? y : x; };
constexpr auto kMask = [](bool greater, uint32_t /*x*/, uint32_t /*y*/) { return greater ? UINT32_MAX : 0; };

template <class Format>
[[gnu::flatten]] Vector from_integers(const Vector& value) {
  model::count(Resource::kShift);
  return make_vector<Format>([&](uint32_t i) {
    const int32_t integer = static_cast<std::make_signed_t<typename Format::Bits>>(bits_at<Format>(value, i));
    const int32_t excess = integer >= 1 << model::kPoint || integer <= -(1 << model::kPoint) ? 3 : 0;
    return Qfloat<Format, true>::to_ieee({model::shift_sticky(integer, excess), model::kPoint + excess});
  });
}

template <class Format>
[[gnu::flatten]] Vector to_integers(const Vector& value) {
  model::count(Resource::kShift);
  return make_vector<Format>([&](uint32_t i) {
    constexpr int32_t kSignBit = Qfloat<Format, false>::kSignBit;
    const Number x = number_at<Format, false>(value, i);
    const uint32_t top_aligned = static_cast<uint32_t>(model::magnitude_of(x.significand))
                                 << (30 - model::kPoint);
    const uint32_t whole = top_aligned >> model::least(model::most(30 - x.exponent, 0), 31);
    if (x.exponent >= kSignBit) return (1U << kSignBit) - (x.significand < 0 ? 0 : 1);
    return x.significand < 0 ? 0 - whole : whole;
  });
}

}  // namespace

Qf32 qf32_add(const Vector& a, const Vector& b) { return in_register<Single, kAdd>(a, b); }
Qf32 qf32_add(const Qf32& a, const Vector& b) { return in_register<Single, kAdd>(a, b); }
Qf32 qf32_add(const Qf32& a, const Qf32& b) { return in_register<Single, kAdd>(a, b); }
Qf32 qf32_sub(const Vector& a, const Vector& b) { return in_register<Single, kSubtract>(a, b); }
Qf32 qf32_sub(const Qf32& a, const Vector& b) { return in_register<Single, kSubtract>(a, b); }
Qf32 qf32_sub(const Qf32& a, const Qf32& b) { return in_register<Single, kSubtract>(a, b); }
Qf32 qf32_mul(const Vector& a, const Vector& b) { return in_register<Single, kMultiply>(a, b); }
Qf32 qf32_mul(const Qf32& a, const Qf32& b) { return in_register<Single, kMultiply>(a, b); }

Qf32Pair qf32_mul_hf(const Vector& a, const Vector& b) {
  model::count(Resource::kDoubleMultiply);
  return in_this_generation([&]<bool Exact>() {
    const auto products = [&](uint32_t shift) {
      return make_register<Single>([&](uint32_t i) {
        return Qfloat<Single, Exact>::multiply(
            Qfloat<Half, Exact>::from_ieee(bits_at<Single>(a, i) >> shift & 0xFFFF),
            Qfloat<Half, Exact>::from_ieee(bits_at<Single>(b, i) >> shift & 0xFFFF));
      });
    };
    return Qf32Pair{products(0), products(16)};
  });
}

Qf16 qf16_add(const Vector& a, const Vector& b) { return in_register<Half, kAdd>(a, b); }
Qf16 qf16_add(const Qf16& a, const Vector& b) { return in_register<Half, kAdd>(a, b); }
Qf16 qf16_add(const Qf16& a, const Qf16& b) { return in_register<Half, kAdd>(a, b); }
Qf16 qf16_sub(const Vector& a, const Vector& b) { return in_register<Half, kSubtract>(a, b); }
Qf16 qf16_sub(const Qf16& a, const Vector& b) { return in_register<Half, kSubtract>(a, b); }
Qf16 qf16_sub(const Qf16& a, const Qf16& b) { return in_register<Half, kSubtract>(a, b); }
Qf16 qf16_mul(const Vector& a, const Vector& b) { return in_register<Half, kMultiply>(a, b); }
Qf16 qf16_mul(const Qf16& a, const Vector& b) { return in_register<Half, kMultiply>(a, b); }
Qf16 qf16_mul(const Qf16& a, const Qf16& b) { return in_register<Half, kMultiply>(a, b); }

Vector to_sf(const Qf32& value) {
  model::count(Resource::kShift);
  return convert<Single>(value);
}

Vector to_hf(const Qf16& value) {
  model::count(Resource::kShift);
  return convert<Half>(value);
}

Vector to_hf(const Qf32Pair& value) {
  model::count(Resource::kShift);
  return in_this_generation([&]<bool Exact>() {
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
  model::count(Resource::kWholePacket, 3);
  return convert<Single>(calculate<Single, kAdd>(calculate<Single, kMultiply>(a, b), c));
}

Vector max_sf(const Vector& a, const Vector& b) { return by_order<Single>(a, b, kLarger); }
Vector min_sf(const Vector& a, const Vector& b) { return by_order<Single>(a, b, kSmaller); }
Vector max_hf(const Vector& a, const Vector& b) { return by_order<Half>(a, b, kLarger); }
Vector min_hf(const Vector& a, const Vector& b) { return by_order<Half>(a, b, kSmaller); }
Predicate greater_sf(const Vector& a, const Vector& b) { return Predicate{by_order<Single>(a, b, kMask)}; }
Predicate greater_hf(const Vector& a, const Vector& b) { return Predicate{by_order<Half>(a, b, kMask)}; }

Vector sf_from_int(const Vector& value) { return from_integers<Single>(value); }
Vector int_from_sf(const Vector& value) { return to_integers<Single>(value); }
Vector hf_from_int(const Vector& value) { return from_integers<Half>(value); }
Vector int_from_hf(const Vector& value) { return to_integers<Half>(value); }

}  // namespace hexatile::hvx
