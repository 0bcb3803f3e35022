#include "sim/units/hmx_arithmetic.h"

#include <bit>

#include "base/half.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

namespace hexatile::sim::units::hmx {
namespace {

constexpr uint32_t kSide = 32;
constexpr uint32_t kIdentityScale = 0x3C00;
constexpr float kLargestHalf = 65504;

using Matrix = Accumulator;

#ifdef __F16C__

using Lanes = __m256;

// Activations, weights and outputs all interleave pairs of rows.
void widen(const uint16_t* tile, Matrix& matrix) {
  const __m128i apart = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
  for (uint32_t row = 0; row < kSide; row += 2) {
    for (uint32_t column = 0; column < kSide; column += 8) {
      const auto* pairs = reinterpret_cast<const __m128i*>(tile + row * kSide + 2 * column);
      const __m128i first = _mm_shuffle_epi8(pairs[0], apart);
      const __m128i second = _mm_shuffle_epi8(pairs[1], apart);
      float* cells = &matrix.cells[row * kSide + column];
      _mm256_store_ps(cells, _mm256_cvtph_ps(_mm_unpacklo_epi64(first, second)));
      _mm256_store_ps(cells + kSide, _mm256_cvtph_ps(_mm_unpackhi_epi64(first, second)));
    }
  }
}

uint16_t narrow(float value) { return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT); }

#else

using Lanes = float;

void widen(const uint16_t* tile, Matrix& matrix) {
  for (uint32_t i = 0; i < kTileValues; ++i) {
    matrix.cells[(i / 64 * 2 + i % 2) * kSide + i / 2 % kSide] = half_to_float(tile[i]);
  }
}

uint16_t narrow(float value) { return float_to_half(value); }

#endif

void multiply(Accumulator& sums, const Matrix& activations, const Matrix& weights) {
#pragma clang fp contract(fast)
  constexpr uint32_t kPerRow = kSide * sizeof(float) / sizeof(Lanes);
  for (uint32_t row = 0; row < kSide; row += 2) {
    Lanes rows[2][kPerRow];
    __builtin_memcpy(rows, &sums.cells[row * kSide], sizeof(rows));
    for (uint32_t k = 0; k < kSide; ++k) {
      const auto* weight = reinterpret_cast<const Lanes*>(&weights.cells[k * kSide]);
      for (uint32_t i = 0; i < kPerRow; ++i) {
        rows[0][i] += activations.cells[row * kSide + k] * weight[i];
        rows[1][i] += activations.cells[(row + 1) * kSide + k] * weight[i];
      }
    }
    __builtin_memcpy(&sums.cells[row * kSide], rows, sizeof(rows));
  }
}

// A half with `count` more bits at the low end of its mantissa.
float extended(uint32_t half, uint32_t extra, uint32_t count) {
  const float value = half_to_float(half);
  const uint32_t exponent = half >> 10 & 31;
  const auto step = std::bit_cast<float>(((exponent == 0 ? 1 : exponent) + 127 - 25 - count) << 23);
  return value + __builtin_copysignf(static_cast<float>(extra) * step, value);
}

float apply_bias(float sum, uint32_t low, uint32_t high) {
  float value = sum + extended(high >> 16, high >> 11 & 31, 5);
  const uint32_t shape = high >> 8 & 3;
  if ((shape == 1 && value > 0) || (shape == 2 && value < 0)) value = 0;
  if (shape == 3) value = __builtin_fabsf(value);
  if ((high >> 10 & 1) != 0) value = -value;
  return extended(low & 0xFFFF, high & 15, 4) * value + extended(low >> 16, high >> 4 & 15, 4);
}

}  // namespace

void accumulate(Accumulator& sums, const uint16_t* activations, const uint16_t* weights, uint32_t tiles) {
  Matrix wide_activations;
  Matrix wide_weights;
  for (uint32_t tile = 0; tile < tiles; ++tile) {
    widen(activations + tile * kTileValues, wide_activations);
    widen(weights + tile * kTileValues, wide_weights);
    multiply(sums, wide_activations, wide_weights);
  }
}

void round_to_tile(const Accumulator& sums, const BiasBlock& bias, Rounding rounding, uint16_t* tile) {
  const float highest = rounding.overflow_to_infinity ? __builtin_inff() : kLargestHalf;
  const float lowest = rounding.keep_sign ? -highest : 0;
  for (uint32_t column = 0; column < kSide; ++column) {
    const uint32_t low = bias[column];
    const uint32_t high = bias[kSide + column];
    for (uint32_t row = 0; row < kSide; ++row) {
      const float sum = sums.cells[row * kSide + column];
      const float value = low == kIdentityScale && high == 0 ? sum : apply_bias(sum, low, high);
      tile[row / 2 * 64 + 2 * column + row % 2] = narrow(value > highest  ? highest
                                                         : value < lowest ? lowest
                                                                          : value);
    }
  }
}

}  // namespace hexatile::sim::units::hmx
