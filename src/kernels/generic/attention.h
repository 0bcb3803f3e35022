#pragma once

#include "kernels/attention.h"
#include "kernels/generic/rows_internal.h"

#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
#include "kernels/arm/attention_halves.h"
#endif

// What the attention methods of one instruction set share.
namespace hexatile::kernels::HEXATILE_ISA {

// The score of a masked cell. It is finite, but so far below kNoScore that its weight is zero.
inline constexpr float kHiddenScore = 2 * kNoScore;

inline uint32_t min_of(uint32_t limit, uint32_t count) { return count < limit ? count : limit; }

// 2^x for x <= 0, within 2e-5, and zero from -126 down.
inline Floats weight_of(Floats x) {
  const Floats biased = max(splat(0), x + splat(127));
  const Ints exponent = truncate(biased);
  const Floats rest = biased - to_floats(exponent);
  return polynomial(rest, 1.0F, 0.693044006F, 0.241282687F, 0.0522424652F, 0.0134266187F) *
         from_bits(shift_left(exponent, 23));
}

inline Floats apply_mask(Floats scores, Floats mask, Floats slopes) {
  return select(greater(mask, splat(kNoScore)), mul_add(mask, slopes, scores), splat(kHiddenScore));
}

// Updates the running maxima of kLanes rows with a block's `peaks`, and sets their rescaling factors.
inline Floats raise_maxima(const QueryTile& tile, uint32_t row, Floats peaks) {
  const Floats before = load(tile.maxima + row);
  const Floats after = max(before, peaks);
  store(tile.maxima + row, after);
  store(tile.factors + row, select(greater(after, before), weight_of(before - after), splat(1)));
  return after;
}

inline void add_to_sums(const QueryTile& tile, uint32_t row, Floats weights) {
  store(tile.sums + row, mul_add(load(tile.sums + row), load(tile.factors + row), weights));
}

// Decodes cells of one head into tile.decoded, as padded rows.
void decode_cells(const QueryTile& tile, const CacheBlock& block, uint32_t head, Interval cells,
                  uint32_t size);
// Zeroes the infinities and NaNs in tile.decoded, which a weight of zero would not cancel.
void drop_non_finite(const QueryTile& tile, uint32_t cells, uint32_t size);

// Caps and masks the products in tile.scores, which is row-major, and raises the rows' maxima.
// Scores are hidden from the block's end to the next multiple of kLanes.
void finish_scores(const QueryTile& tile, const CacheBlock& block);
// Adds tile.row_temp, which holds the sum of each row's weights, to the running sums.
void add_row_sums(const QueryTile& tile);

// sums[i][j] += a[i * a_row + k * a_step] * b[k * b_step + j * kLanes], for each k below `depth`.
template <uint32_t Rows, uint32_t Vectors>
[[gnu::always_inline]] inline void multiply_add(Floats (&sums)[Rows][Vectors], const float* a, size_t a_row,
                                                size_t a_step, const float* b, size_t b_step,
                                                uint32_t depth) {
#pragma GCC unroll 2
  for (uint32_t k = 0; k < depth; ++k, a += a_step, b += b_step) {
    Floats columns[Vectors];
#pragma GCC unroll 4
    for (uint32_t j = 0; j < Vectors; ++j) columns[j] = load(b + j * kLanes);
#pragma GCC unroll 16
    for (uint32_t i = 0; i < Rows; ++i) {
      const Floats factor = splat(a[i * a_row]);
#pragma GCC unroll 4
      for (uint32_t j = 0; j < Vectors; ++j) sums[i][j] = mul_add(factor, columns[j], sums[i][j]);
      // AVX2 has no register to spare for loading the next factor early.
      if constexpr (kLanes == 8) asm volatile("" : : : "memory");
    }
  }
}

// Puts one head's values in tile.decoded, and returns whether they are halves there.
inline bool stage_values(const QueryTile& tile, const CacheBlock& values, uint32_t head, Interval cells) {
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
  if (stage_halves(tile, values, head, cells)) return true;
#endif
  decode_cells(tile, values, head, cells, tile.shape.value_size);
  if (values.masked) drop_non_finite(tile, cells.size(), tile.shape.value_size);
  return false;
}

// Adds `cells` weighted rows of tile.decoded to Rows outputs, which are first rescaled if asked.
template <uint32_t Rows>
[[gnu::always_inline]] inline void add_values(const QueryTile& tile, [[maybe_unused]] bool are_halves,
                                              uint32_t row, bool rescale, const float* weights,
                                              size_t row_step, size_t cell_step, uint32_t cells) {
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
  if (are_halves) return add_halves<Rows>(tile, row, rescale, weights, row_step, cell_step, cells);
#endif
  constexpr uint32_t kVectors = kLanes < 32 ? 2 : 1;
  const size_t size = padded_size(tile.shape.value_size);
  for (uint32_t column = 0; column < tile.shape.value_size; column += kVectors * kLanes) {
    float* outputs = tile.outputs + row * size + column;
    Floats sums[Rows][kVectors];
#pragma GCC unroll 32
    for (uint32_t n = 0; n < Rows * kVectors; ++n) {
      const Floats earlier = load(outputs + n / kVectors * size + n % kVectors * kLanes);
      sums[n / kVectors][n % kVectors] =
          rescale ? earlier * splat(tile.factors[row + n / kVectors]) : earlier;
    }
    multiply_add(sums, weights, row_step, cell_step, tile.decoded + column, size, cells);
#pragma GCC unroll 32
    for (uint32_t n = 0; n < Rows * kVectors; ++n) {
      store(outputs + n / kVectors * size + n % kVectors * kLanes, sums[n / kVectors][n % kVectors]);
    }
  }
}

void clear_outputs(const QueryTile& tile, uint32_t rows);

extern const AttentionMethod kNarrowAttention;
#ifdef HEXATILE_ISA_HVX
extern const AttentionMethod kPackedAttention;
extern const AttentionTileKernels kAttentionTileKernels;
#else
extern const AttentionMethod kWideAttention;
#endif
MaskSummary summarise_mask(const uint16_t* mask, uint32_t cells);

// A row's query, which is put in `spare` if it must be rotated.
inline const float* rotated_query(const QueryTile& tile, uint32_t row, float* spare) {
  const uint32_t run = tile.shape.query_rotation;
  if (run == 0) return tile.row[row].query;
  rows::hadamard({tile.row[row].query, spare, run, tile.shape.key_size / run, run, run});
  return spare;
}

}  // namespace hexatile::kernels::HEXATILE_ISA
