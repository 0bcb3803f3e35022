#pragma once

#include "kernels/generic/math.h"
#include "kernels/rows.h"

// The members of RowKernels, for one instruction set.
namespace hexatile::kernels::HEXATILE_ISA::rows {

// Calls body(first, lanes) for each vector of a row. `lanes` is the constant kLanes, except in the tail.
template <class Body>
[[gnu::always_inline]] inline void for_each_vector(uint32_t count, Body&& body) {
  uint32_t first = 0;
  for (; first + kLanes <= count; first += kLanes) [[clang::always_inline]]
    body(first, kLanes);
  if (first < count) body(first, count - first);
}

// out = function(inputs...), element by element.
template <class Function, class... Inputs>
[[gnu::always_inline]] inline void map(uint32_t count, float* out, Function&& function,
                                       const Inputs*... inputs) {
  for_each_vector(count, [&](uint32_t first, uint32_t lanes) {
    store_first(out + first, function(load_first(inputs + first, lanes)...), lanes);
  });
}

// The sum of function(inputs...) over a row, in every lane.
template <class Function, class... Inputs>
[[gnu::always_inline]] inline Floats sum(uint32_t count, Function&& function, const Inputs*... inputs) {
  // Two chains, to hide the latency of an addition.
  Floats even = splat(0);
  Floats odd = splat(0);
  uint32_t first = 0;
  for (; first + 2 * kLanes <= count; first += 2 * kLanes) {
    even = even + function(load(inputs + first)...);
    odd = odd + function(load(inputs + first + kLanes)...);
  }
  for (; first < count; first += kLanes) {
    const uint32_t lanes = count - first < kLanes ? count - first : kLanes;
    even = even + select(first_lanes(lanes), function(load_first(inputs + first, lanes)...), splat(0));
  }
  return sum_lanes(even + odd);
}

void to_floats(Type type, const std::byte* row, uint32_t count, float* out);
void from_floats(Type type, const float* values, uint32_t count, std::byte* row);

void add(const float* a, const float* b, uint32_t count, float* out);
void binary(wire::Binary::Kind kind, const float* a, const float* b, bool scalar, uint32_t count, float* out);
void unary(const wire::Unary& unary, const float* x, uint32_t count, float* out);
void glu(const wire::Glu& glu, const float* gate, const float* up, uint32_t count, float* out);

float total(const float* x, uint32_t count);
void norm(const wire::Norm& norm, const float* x, const float* weight, const float* bias, uint32_t count,
          float* out);
void softmax(const SoftmaxRow& row);
void rank(const float* x, uint32_t count, bool descending, uint32_t* ranks);

void cosine_sine(const uint32_t* phases, uint32_t count, float magnitude, float* cosines, float* sines);
void rotate_neighbours(const float* x, const float* cosines, const float* sines, uint32_t count, float* out);
void rotate_halves(const float* x, const float* cosines, const float* sines, uint32_t pairs, float* out);
void hadamard(const float* x, uint32_t count, float* out);

}  // namespace hexatile::kernels::HEXATILE_ISA::rows
