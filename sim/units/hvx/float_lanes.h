#pragma once

#include <array>
#include <bit>
#include <type_traits>

#include "sim/units/hvx/float.h"
#include "sim/units/hvx/qfloat.h"

// Loops that apply qfloat.h to every lane of a register.
namespace hexatile::sim::hvx {

template <class Format>
inline constexpr uint32_t kLanes = kVectorBytes / sizeof(typename Format::Bits);
template <class Format>
using Register = Qfloats<8 * sizeof(typename Format::Bits)>;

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

template <class Format, bool Exact, class Lane>
Register<Format> make_register(Lane lane) {
  std::array<typename Format::Bits, kLanes<Format>> bits;
  std::array<typename Format::Bits, kLanes<Format>> hidden;
  for (uint32_t i = 0; i < kLanes<Format>; ++i) {
    const Number number = lane(i);
    bits[i] = static_cast<Format::Bits>(Qfloat<Format, Exact>::lane_bits(number));
    hidden[i] = static_cast<Format::Bits>(Qfloat<Format, Exact>::hidden_bits(number));
  }
  return {std::bit_cast<Vector>(bits), std::bit_cast<Vector>(hidden)};
}

template <class Format, bool Exact, class Operand>
Number number_at(const Operand& operand, uint32_t lane) {
  if constexpr (std::is_same_v<Operand, Vector>) {
    return Qfloat<Format, Exact>::from_ieee(bits_at<Format>(operand, lane));
  } else {
    return Qfloat<Format, Exact>::from_lane(bits_at<Format>(operand.bits, lane),
                                            bits_at<Format>(operand.hidden, lane));
  }
}

#if defined(__AVX2__) && defined(__clang__)
template <class Body>
[[gnu::target("arch=x86-64-v4")]] auto dispatch_with_avx512(Body body) {
  return version() >= 79 ? body.template operator()<true>() : body.template operator()<false>();
}
#endif

// Calls body<Exact>() for the modelled Hexagon version.
template <class Body>
auto dispatch_on_version(Body body) {
#if defined(__AVX2__) && defined(__clang__)
  if (__builtin_cpu_supports("avx512vl")) return dispatch_with_avx512(body);
#endif
  return version() >= 79 ? body.template operator()<true>() : body.template operator()<false>();
}

enum class Operation : uint8_t { kAdd, kSubtract, kMultiply };

template <class Format, Operation Op, class A, class B>
Register<Format> calculate(const A& a, const B& b) {
  return dispatch_on_version([&]<bool Exact>() {
    return make_register<Format, Exact>([&](uint32_t i) {
      const Number x = number_at<Format, Exact>(a, i);
      const Number y = number_at<Format, Exact>(b, i);
      if constexpr (Op == Operation::kAdd) return Qfloat<Format, Exact>::add(x, y);
      if constexpr (Op == Operation::kSubtract) return Qfloat<Format, Exact>::subtract(x, y);
      return Qfloat<Format, Exact>::multiply(x, y);
    });
  });
}

template <class Format>
Vector convert(const Register<Format>& value) {
  return dispatch_on_version([&]<bool Exact>() {
    return make_vector<Format>(
        [&](uint32_t i) { return Qfloat<Format, Exact>::to_ieee(number_at<Format, Exact>(value, i)); });
  });
}

// An integer that orders as the float does.
template <class Format>
int32_t sort_key(uint32_t bits) {
  const auto word = static_cast<int32_t>(bits << (32 - 8 * sizeof(typename Format::Bits)));
  return word < 0 ? word ^ INT32_MAX : word;
}

template <class Format, class Choose>
Vector compare_and_choose(const Vector& a, const Vector& b, Choose choose) {
  return make_vector<Format>([&](uint32_t i) {
    const uint32_t x = bits_at<Format>(a, i);
    const uint32_t y = bits_at<Format>(b, i);
    return choose(sort_key<Format>(x) > sort_key<Format>(y), x, y);
  });
}
inline constexpr auto kLarger = [](bool greater, uint32_t x, uint32_t y) { return greater ? x : y; };
inline constexpr auto kSmaller = [](bool greater, uint32_t x, uint32_t y) { return greater ? y : x; };
inline constexpr auto kMask = [](bool greater, uint32_t /*x*/, uint32_t /*y*/) {
  return greater ? UINT32_MAX : 0;
};

// The products of the even and of the odd lanes of two registers of halves or qf16.
template <class A, class B>
Qf32Pair widening_product(const A& a, const B& b) {
  return dispatch_on_version([&]<bool Exact>() {
    const auto products = [&](uint32_t shift) {
      const auto half_at = [&]<class Operand>(const Operand& operand, uint32_t lane) {
        const auto field = [&](const Vector& vector) {
          return bits_at<Single>(vector, lane) >> shift & 0xFFFF;
        };
        if constexpr (std::is_same_v<Operand, Vector>) {
          return Qfloat<Half, Exact>::from_ieee(field(operand));
        } else {
          return Qfloat<Half, Exact>::from_lane(field(operand.bits), field(operand.hidden));
        }
      };
      return make_register<Single, Exact>(
          [&](uint32_t i) { return Qfloat<Single, Exact>::multiply(half_at(a, i), half_at(b, i)); });
    };
    return Qf32Pair{products(0), products(16)};
  });
}

}  // namespace hexatile::sim::hvx
