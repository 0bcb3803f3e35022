#pragma once

#include <array>
#include <bit>

#include "kernels/generic/math.h"
#include "kernels/rows.h"
#include "kernels/unrolled.h"

// The members of RowKernels, for one instruction set.
namespace hexatile::kernels::HEXATILE_ISA::rows {

// Whether rows that lie `stride` floats apart all start a vector.
inline bool is_aligned(const float* values, uint32_t stride = 0) {
  return (reinterpret_cast<uintptr_t>(values) / sizeof(float) | stride) % kLanes == 0;
}

// Calls body(first, lanes) for each vector of a row. `lanes` is the constant kLanes, except in the tail.
template <class Body>
[[gnu::always_inline]] inline void for_each_vector(uint32_t count, Body&& body) {
  uint32_t first = 0;
  for (; first + kLanes <= count; first += kLanes) [[clang::always_inline]]
    body(first, kLanes);
  if (first < count) body(first, count - first);
}

// out = function(inputs...), element by element. It loads kAtOnce vectors before it stores any, since the
// compiler may not interleave their work otherwise.
template <uint32_t kAtOnce = 4, class Function, class... Inputs>
[[gnu::always_inline]] inline void map(uint32_t count, float* out, Function&& function,
                                       const Inputs*... inputs) {
  uint32_t first = 0;
  for (; first + kAtOnce * kLanes <= count; first += kAtOnce * kLanes) {
    std::array<Floats, kAtOnce> results;
    unrolled<kAtOnce>([&](uint32_t i) {
      [[clang::always_inline]] results[i] = function(load(inputs + first + i * kLanes)...);
    });
    unrolled<kAtOnce>([&](uint32_t i) { store(out + first + i * kLanes, results[i]); });
  }
#pragma GCC unroll 1
  for (; first < count; first += kLanes) {
    const uint32_t lanes = count - first < kLanes ? count - first : kLanes;
    store_first(out + first, function(load_first(inputs + first, lanes)...), lanes);
  }
}

// The sum of function(inputs...) over a row, in every lane.
template <class Function, class... Inputs>
[[gnu::always_inline]] inline Floats sum(uint32_t count, Function&& function, const Inputs*... inputs) {
  // Four chains, to hide the latency of an addition.
  std::array<Floats, 4> sums = {splat(0), splat(0), splat(0), splat(0)};
  uint32_t first = 0;
  for (; first + 4 * kLanes <= count; first += 4 * kLanes)
    unrolled<4>([&](uint32_t i) { sums[i] = sums[i] + function(load(inputs + first + i * kLanes)...); });
#pragma GCC unroll 1
  for (; first < count; first += kLanes) {
    const uint32_t lanes = count - first < kLanes ? count - first : kLanes;
    sums[0] = sums[0] + select(first_lanes(lanes), function(load_first(inputs + first, lanes)...), splat(0));
  }
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// For each distance within a vector that is a power of two: the sign bit, in the lanes whose number has that
// bit.
inline constexpr auto kLaneBits = [] {
  std::array<std::array<float, kLanes>, std::countr_zero(kLanes)> signs{};
  for (uint32_t bit = 0; bit < signs.size(); ++bit) {
    for (uint32_t lane = 0; lane < kLanes; ++lane) signs[bit][lane] = ((lane >> bit) & 1) != 0 ? -0.0F : 0.0F;
  }
  return signs;
}();

void to_floats(Type type, const std::byte* row, uint32_t count, float* out);
void from_floats(Type type, const float* values, uint32_t count, std::byte* row);

void add(const float* a, const float* b, uint32_t count, float* out);
void binary(wire::Binary::Kind kind, const float* a, const float* b, bool scalar, uint32_t count, float* out);
void unary(const wire::Unary& unary, const float* x, uint32_t count, float* out);
void glu(const wire::Glu& glu, const float* gate, const float* up, uint32_t count, float* out);
void add_weighted(const float* x, float weight, uint32_t count, float* out);
void keep_larger(const float* x, uint32_t count, float* out);
void decimate(const float* x, uint32_t stride, uint32_t count, float* out);

float total(const float* x, uint32_t count);
float largest(const float* x, uint32_t count);
void norm(const wire::Norm& norm, const RowBatch& batch, const float* weight, const float* bias);
void softmax(const SoftmaxRow& row);
void rank(const float* x, uint32_t count, bool descending, uint32_t* ranks);

void cosine_sine(const uint32_t* phases, uint32_t count, float magnitude, float* cosines, float* sines);
void rotate_neighbours(const RowBatch& batch, const Angles& angles);
void rotate_halves(const RowBatch& batch, const Angles& angles);
void hadamard(const RowBatch& batch);

}  // namespace hexatile::kernels::HEXATILE_ISA::rows
