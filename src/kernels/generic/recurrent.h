#pragma once

#include <array>

#include "kernels/generic/math.h"
#include "kernels/recurrent.h"
#include "kernels/unrolled.h"

// The members of RecurrentKernels for one instruction set, and what they share.
namespace hexatile::kernels::HEXATILE_ISA::recurrent {

template <size_t kCount>
using Vectors = std::array<Floats, kCount>;

template <size_t kCount>
[[gnu::always_inline]] inline Vectors<kCount> load_vectors(const float* from) {
  Vectors<kCount> vectors;
  unrolled<kCount>([&](uint32_t i) { vectors[i] = load_aligned(from + i * kLanes); });
  return vectors;
}

template <size_t kCount>
[[gnu::always_inline]] inline void store_vectors(float* to, const Vectors<kCount>& vectors) {
  unrolled<kCount>([&](uint32_t i) { store_aligned(to + i * kLanes, vectors[i]); });
}

inline uint32_t lanes_at(uint32_t first, uint32_t count) {
  return count - first < kLanes ? count - first : kLanes;
}

template <size_t kCount, class Combine>
[[gnu::always_inline]] inline Floats fold_pairs(const Vectors<kCount>& vectors, Combine combine) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    Vectors<kCount / 2> folded;
    unrolled<kCount / 2>([&](uint32_t i) {
      const Vectors<2> halves = unzip(vectors[2 * i], vectors[2 * i + 1]);
      folded[i] = combine(halves[0], halves[1]);
    });
    return fold_pairs(folded, combine);
  }
}

// Lane r of the result combines all lanes of row(r), which is called in order. That takes one shuffle for
// each row, where reducing each by itself would take five.
template <uint32_t kMaxAtOnce = 8, class Row, class Combine>
[[gnu::always_inline]] inline Floats reduce_rows(Row row, Combine combine) {
  constexpr uint32_t kAtOnce = kLanes < kMaxAtOnce ? kLanes : kMaxAtOnce;
  Vectors<kLanes / kAtOnce> groups;
#pragma GCC unroll 1
  for (uint32_t group = 0; group < groups.size(); ++group) {
    Vectors<kAtOnce> rows;
    unrolled<kAtOnce>([&](uint32_t i) { rows[i] = row(group * kAtOnce + i); });
    groups[group] = fold_pairs(rows, combine);
  }
  return fold_pairs(groups, combine);
}

template <uint32_t kMaxAtOnce = 8, class Row>
[[gnu::always_inline]] inline Floats sum_rows(Row row) {
  return reduce_rows<kMaxAtOnce>(row, [](Floats a, Floats b) { return a + b; });
}

inline constexpr float kDeltaOutScale = 0.08838834765F;  // 1 / sqrt(kDeltaHeadSize)

// What wire::DeltaNet::Norm multiplies a row by.
inline Floats norm_factor(const wire::DeltaNet::Norm& norm, Floats squares) {
  if (norm.scale == 0) return splat(1);
  return splat(norm.scale) *
         inverse_sqrt(max(max(squares + splat(norm.epsilon), splat(norm.floor)), splat(0x1p-120F)));
}

void delta_steps(const DeltaSteps& steps);
void linear_steps(const LinearSteps& steps);
void conv_steps(const ConvSteps& steps);
void transpose(const Transposition& matrix);
void copy_rows(FloatRows from, FloatRows to, uint32_t rows, uint32_t columns);
extern const DeltaChunkKernels kDeltaChunkKernels;

}  // namespace hexatile::kernels::HEXATILE_ISA::recurrent
