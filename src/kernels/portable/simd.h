#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/half.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// Float vectors on every CPU, as wide as the compiler's target allows.
namespace hexatile::kernels::HEXATILE_ISA {

#if defined(__AVX512F__)
inline constexpr uint32_t kLanes = 16;
#elif defined(__AVX2__)
inline constexpr uint32_t kLanes = 8;
#else
inline constexpr uint32_t kLanes = 4;
#endif

// Floats have + - * between two vectors. Ints have + - & | ^ between two vectors.
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Mask = Ints;
using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));

inline Floats splat(float value) { return value - Floats{}; }
inline Ints splat_int(int32_t value) { return value + Ints{}; }

// Pointers need only their element's alignment. The `_first` forms touch `count` (1 to kLanes) elements,
// and load zeros for the rest.
inline Floats load(const float* from) {
  Floats value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}
inline void store(float* to, Floats value) { __builtin_memcpy(to, &value, sizeof(value)); }
inline Floats load_first(const float* from, uint32_t count) {
  if (count == kLanes) return load(from);
  Floats value{};
  for (uint32_t lane = 0; lane < count; ++lane) value[lane] = from[lane];
  return value;
}
inline void store_first(float* to, Floats value, uint32_t count) {
  if (count == kLanes) return store(to, value);
  for (uint32_t lane = 0; lane < count; ++lane) to[lane] = value[lane];
}

// On the NPU, these need a vector's alignment.
inline Floats load_aligned(const float* from) { return load(from); }
inline void store_aligned(float* to, Floats value) { store(to, value); }

// Halves convert exactly, infinities included, and are stored rounded to nearest even.
inline Floats load_halves(const uint16_t* from, uint32_t count = kLanes) {
#if defined(__AVX512F__)
  if (count == kLanes) return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(__AVX2__)
  if (count == kLanes) return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(__aarch64__)
  if (count == kLanes) return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#endif
  Floats value{};
  for (uint32_t lane = 0; lane < count; ++lane) value[lane] = half_to_float(from[lane]);
  return value;
}
inline void store_halves(uint16_t* to, Floats value, uint32_t count = kLanes) {
#if defined(__AVX512F__)
  if (count == kLanes) return _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(value, 0));
#elif defined(__AVX2__)
  if (count == kLanes) return _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(value, 0));
#elif defined(__aarch64__)
  if (count == kLanes) return vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
#endif
  for (uint32_t lane = 0; lane < count; ++lane) to[lane] = float_to_half(value[lane]);
}

// kLanes signed bytes, one in each lane. Storing keeps each lane's low byte.
using Bytes = int8_t __attribute__((vector_size(kLanes)));
inline Ints load_bytes(const int8_t* from) {
  Bytes bytes;
  __builtin_memcpy(&bytes, from, sizeof(bytes));
  return __builtin_convertvector(bytes, Ints);
}
inline void store_bytes(int8_t* to, Ints value) {
  const Bytes bytes = __builtin_convertvector(value, Bytes);
  __builtin_memcpy(to, &bytes, sizeof(bytes));
}

inline Ints bits_of(Floats value) { return std::bit_cast<Ints>(value); }
inline Floats from_bits(Ints bits) { return std::bit_cast<Floats>(bits); }
inline Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }
// Towards zero. The value must fit.
inline Ints truncate(Floats value) { return __builtin_convertvector(value, Ints); }
inline Ints shift_left(Ints value, int bits) {
  using Unsigned = uint32_t __attribute__((vector_size(4 * kLanes)));
  return std::bit_cast<Ints>(std::bit_cast<Unsigned>(value) << bits);
}
// Arithmetic: it keeps the sign.
inline Ints shift_right(Ints value, int bits) { return value >> bits; }

// Comparisons, min and max are exact, and order infinities. What they make of NaN is not defined.
inline Mask greater(Floats a, Floats b) { return a > b; }
inline Mask greater(Ints a, Ints b) { return a > b; }
inline Floats select(Mask mask, Floats yes, Floats no) { return mask ? yes : no; }
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
// True in lanes 0 to count - 1.
inline Mask first_lanes(uint32_t count) {
  Ints index{};
  for (uint32_t lane = 0; lane < kLanes; ++lane) index[lane] = static_cast<int32_t>(lane);
  return splat_int(static_cast<int32_t>(count)) > index;
}

inline Floats mul_add(Floats a, Floats b, Floats c) { return a * b + c; }
// Within 2 ulp for magnitudes from 2^-125 to 2^125.
inline Floats reciprocal(Floats value) { return splat(1) / value; }

template <size_t kCount>
[[gnu::always_inline]] inline Floats sum_of_products(const std::array<Floats, kCount>& a,
                                                     const std::array<Floats, kCount>& b) {
  Floats sum = a[0] * b[0];
#pragma GCC unroll 32
  for (size_t i = 1; i < kCount; ++i) sum = mul_add(a[i], b[i], sum);
  return sum;
}

inline Floats product(Floats a, Floats b, Floats c) { return a * c * b; }

// The lanes a[0], b[0], a[1], b[1] and so on.
inline std::array<Floats, 2> zip(Floats a, Floats b) {
  return [&]<size_t... kLane>(std::index_sequence<kLane...>) {
    return std::array<Floats, 2>{
        __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kLanes)...),
        __builtin_shufflevector(a, b, ((kLanes + kLane) / 2 + kLane % 2 * kLanes)...)};
  }(std::make_index_sequence<kLanes>());
}
// The reverse: the even lanes of both, then the odd ones.
inline std::array<Floats, 2> unzip(Floats a, Floats b) {
  return [&]<size_t... kLane>(std::index_sequence<kLane...>) {
    return std::array<Floats, 2>{__builtin_shufflevector(a, b, (2 * kLane)...),
                                 __builtin_shufflevector(a, b, (2 * kLane + 1)...)};
  }(std::make_index_sequence<kLanes>());
}

// Copies a vector's words to all its lanes, one after another.
class WordBroadcast {
 public:
  Floats operator()(Floats words) const { return splat(words[lane_]); }
  void next() { ++lane_; }

 private:
  uint32_t lane_ = 0;
};

// Lane i is swapped with lane i ^ distance, a power of two.
inline Floats swap_lanes(Floats value, uint32_t distance) {
  Floats swapped{};
#pragma GCC unroll 16
  for (uint32_t lane = 0; lane < kLanes; ++lane) swapped[lane] = value[lane ^ distance];
  return swapped;
}

// The sum or maximum of all lanes, in every lane. They stay in a vector because moving an HVX lane to a
// scalar register is slow.
inline Floats sum_lanes(Floats value) {
#pragma GCC unroll 4
  for (uint32_t distance = kLanes / 2; distance != 0; distance /= 2) value += swap_lanes(value, distance);
  return value;
}
inline Floats max_lanes(Floats value) {
#pragma GCC unroll 4
  for (uint32_t distance = kLanes / 2; distance != 0; distance /= 2)
    value = max(value, swap_lanes(value, distance));
  return value;
}
inline float first_lane(Floats value) { return value[0]; }

}  // namespace hexatile::kernels::HEXATILE_ISA
