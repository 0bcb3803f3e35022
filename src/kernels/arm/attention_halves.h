#pragma once

#include <arm_neon.h>

#include "kernels/attention.h"
#include "kernels/simd.h"
#include "kernels/unrolled.h"

// Weighs an F16 cache's values in FP16 arithmetic, which doubles Arm's rate and needs no conversion. Only the
// sum over one block of cells is FP16. Scores stay in FP32, because the softmax would magnify their errors.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr uint32_t kHalfLanes = 8;
inline constexpr uint32_t kHalfVectors = 4;  // of one row's outputs at a time

// Copies cells of one head to tile.decoded as halves. It returns false if they need FP32: also if a value is
// not finite, or so large that a block's sum could overflow.
inline bool stage_halves(const QueryTile& tile, const CacheBlock& block, uint32_t head, Interval cells) {
  const uint32_t size = tile.shape.value_size;
  if (!tile.allows_halves || block.type != Type::kF16 || size % (kHalfVectors * kHalfLanes) != 0)
    return false;
  const std::byte* row = block.data + size_t{cells.begin} * block.stride + size_t{head} * block.head_stride;
  auto* out = reinterpret_cast<uint16_t*>(tile.decoded);
  uint16x8_t largest[kHalfVectors] = {};
  for (uint32_t cell = 0; cell < cells.size(); ++cell, row += block.stride) {
    for (size_t i = 0; i < size; i += kHalfVectors * kHalfLanes, out += kHalfVectors * kHalfLanes) {
      const uint16_t* from = reinterpret_cast<const uint16_t*>(row) + i;
      __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) +
                                                       size_t{kMaskBlock} * block.stride),
                         0, 2);
      unrolled<kHalfVectors>([&](uint32_t j) {
        const uint16x8_t bits = vld1q_u16(from + j * kHalfLanes);
        largest[j] = vmaxq_u16(largest[j], bits & 0x7FFF);
        vst1q_u16(out + j * kHalfLanes, bits);
      });
    }
  }
  constexpr uint16_t kLimit = float_to_half(32768.0F / kMaskBlock);
  return vmaxvq_u16(largest[0] > largest[1] ? largest[0] : largest[1]) < kLimit &&
         vmaxvq_u16(largest[2] > largest[3] ? largest[2] : largest[3]) < kLimit;
}

// As add_values, on at most kMaskBlock staged cells.
template <uint32_t Rows>
[[gnu::always_inline]] inline void add_halves(const QueryTile& tile, uint32_t row, bool rescale,
                                              const float* weights, size_t row_step, size_t cell_step,
                                              uint32_t cells) {
  static_assert(Rows <= kHalfLanes);
  float16x8_t factors[kMaskBlock];
  for (uint32_t cell = 0; cell < cells; ++cell, weights += cell_step) {
    Floats rows[2] = {};
    unrolled<Rows>([&](uint32_t i) { rows[i / kLanes][i % kLanes] = weights[i * row_step]; });
    factors[cell] = vcvt_high_f16_f32(vcvt_f16_f32(rows[0]), rows[1]);
  }
  const size_t size = tile.shape.value_size;
  for (size_t column = 0; column < size; column += kHalfVectors * kHalfLanes) {
    const auto* values = reinterpret_cast<const float16_t*>(tile.decoded) + column;
    float16x8_t sums[Rows][kHalfVectors] = {};
#pragma GCC unroll 1
    for (uint32_t cell = 0; cell < cells; ++cell, values += size) {
      float16x8_t all = factors[cell];
      __asm__("" : "+x"(all));  // or each lane is loaded by itself
      unrolled<Rows * kHalfVectors>([&](uint32_t n) {
        float16x8_t& sum = sums[n % Rows][n / Rows];
        sum = vfmaq_f16(sum, vld1q_f16(values + n / Rows * kHalfLanes), vdupq_n_f16(all[n % Rows]));
      });
    }
    unrolled<Rows>([&](uint32_t i) {
      const Floats factor = splat(rescale ? tile.factors[row + i] : 1);
      unrolled<kHalfVectors>([&](uint32_t j) {
        float* out = tile.outputs + (row + i) * size + column + j * kHalfLanes;
        store(out, mul_add(load(out), factor, vcvt_f32_f16(vget_low_f16(sums[i][j]))));
        store(out + kLanes, mul_add(load(out + kLanes), factor, vcvt_high_f32_f16(sums[i][j])));
      });
    });
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA
