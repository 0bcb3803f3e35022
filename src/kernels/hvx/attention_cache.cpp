#include "kernels/hvx/attention_cache.h"

namespace hexatile::kernels::hvx {
namespace {

// Swaps bit `Distance` of the cell's index with that of the word's, then each lower bit down to `Last`.
template <uint32_t Distance, uint32_t Last, uint32_t Count>
[[gnu::always_inline]] inline void transpose_words(Vector (&vectors)[Count]) {
  constexpr uint32_t kStep = Distance / Last;
#pragma GCC unroll 16
  for (uint32_t i = 0; i < Count; ++i) {
    if ((i & kStep) != 0) continue;
    const Pair swapped = Q6_W_vshuff_VVR(vectors[i + kStep], vectors[i], 4 * Distance);
    vectors[i] = Q6_V_lo_W(swapped);
    vectors[i + kStep] = Q6_V_hi_W(swapped);
  }
  if constexpr (Distance > Last) transpose_words<Distance / 2, Last>(vectors);
}

// Copies a vector of each of 32 cells to `columns`, transposing each square of 8 by 8 words.
void transpose_squares(const std::byte* __restrict cell, uint32_t last, uint32_t stride,
                       std::byte* __restrict columns) {
  uint32_t offset = 0;
#pragma GCC unroll 4
  for (uint32_t group = 0; group < 4; ++group, columns += 8 * kVectorBytes) {
    Vector vectors[8];
#pragma GCC unroll 8
    for (Vector& vector : vectors) {
      vector = raw::load(cell + offset);
      offset = min_of(last, offset + stride);
    }
    transpose_words<4, 1>(vectors);
#pragma GCC unroll 8
    for (uint32_t i = 0; i < 8; ++i) raw::store(columns + i * kVectorBytes, vectors[i]);
  }
}

// Swaps those squares across the diagonal, which completes the transpose.
void swap_squares(std::byte* columns) {
#pragma GCC unroll 4
  for (uint32_t row = 0; row < 8; row += 2, columns += 2 * kVectorBytes) {
    Vector vectors[2][4];
#pragma GCC unroll 8
    for (uint32_t i = 0; i < 8; ++i)
      vectors[i % 2][i / 2] = raw::load(columns + (i / 2 * 8 + i % 2) * kVectorBytes);
    transpose_words<16, 8>(vectors[0]);
    transpose_words<16, 8>(vectors[1]);
#pragma GCC unroll 8
    for (uint32_t i = 0; i < 8; ++i)
      raw::store(columns + (i / 2 * 8 + i % 2) * kVectorBytes, vectors[i % 2][i / 2]);
  }
}

uint32_t or_of_lanes(Vector words) {
#pragma GCC unroll 5
  for (int32_t bytes = 64; bytes >= 4; bytes /= 2) words = Q6_V_vor_VV(words, Q6_V_vror_VR(words, bytes));
  return Q6_R_vextract_VR(words, 0);
}

}  // namespace

void transpose_cells(const CacheBlock& block, uint32_t first, std::byte* columns) {
  const uint32_t stride = block.stride;
  const uint32_t last = (block.count - 1 - first) * stride;
  const std::byte* cell = block.data + first * stride;
  for (uint32_t offset = 0; offset < stride; offset += kVectorBytes) {
    transpose_squares(cell + offset, last, stride, columns + offset * kDecodedCells);
    swap_squares(columns + offset * kDecodedCells);
  }
}

// Every lane collects one bit for each block, so the lanes are combined only once for each span.
MaskSummary summarise_mask(const uint16_t* mask, uint32_t cells) {
  const Vector zero = Q6_V_vzero();
  Vector visible = zero;
  Vector masked = zero;
  Vector biased = zero;
  Vector bit = Q6_V_vsplat_R(1);
  const auto note = [&](Vector values, Vector unhidden) {
    visible = Q6_Vw_condacc_QVwVw(Q6_Q_vcmp_gt_VuwVuw(unhidden, zero), visible, bit);
    masked = Q6_Vw_condacc_QVwVw(Q6_Q_vcmp_gt_VuwVuw(values, zero), masked, bit);
    biased =
        Q6_Vw_condacc_QVwVw(Q6_Q_vcmp_gt_VuwVuw(Q6_Vuh_vmin_VuhVuh(values, unhidden), zero), biased, bit);
    bit = Q6_Vw_vadd_VwVw(bit, bit);
  };
  for (uint32_t block = 0; block < cells / kMaskBlock; ++block, mask += kMaskBlock) {
    const Vector values = raw::load_bytes(mask, kVectorBytes);
    note(values, Q6_V_vxor_VV(values, splat_half(kHiddenHalf)));
  }
  if (const uint32_t bytes = cells % kMaskBlock * 2; bytes != 0) {
    const Vector values = raw::load_bytes(mask, bytes);
    note(Q6_V_vand_QV(first_bytes(bytes), values),
         Q6_V_vand_QV(first_bytes(bytes), Q6_V_vxor_VV(values, splat_half(kHiddenHalf))));
  }
  return {or_of_lanes(visible), or_of_lanes(masked), or_of_lanes(biased)};
}

}  // namespace hexatile::kernels::hvx
