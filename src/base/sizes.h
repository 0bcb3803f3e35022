#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace hexatile {

inline constexpr uint32_t kKiB = 1U << 10;
inline constexpr uint32_t kMiB = 1U << 20;
inline constexpr uint32_t kGiB = 1U << 30;

// One HVX vector, which is also one line of the DSP's L2 cache.
inline constexpr uint32_t kVectorBytes = 128;

template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class T>
constexpr T round_down(T value, std::type_identity_t<T> multiple) {
  return value - value % multiple;
}

// Sizes from outside saturate instead of wrapping, so that an absurd one fails every later bound.
constexpr uint64_t saturating_add(uint64_t a, uint64_t b) {
  uint64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? UINT64_MAX : sum;
}

constexpr uint64_t saturating_mul(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

struct Interval {
  uint32_t begin = 0;
  uint32_t end = 0;

  constexpr uint32_t size() const { return end - begin; }
};

// Part `index` of `parts` nearly equal parts of [0, count).
constexpr Interval share_of(uint32_t count, uint32_t index, uint32_t parts) {
  const uint32_t each = count / parts;
  const uint32_t extra = count % parts;
  const uint32_t begin = index * each + (index < extra ? index : extra);
  return {begin, begin + each + (index < extra ? 1 : 0)};
}

}  // namespace hexatile
