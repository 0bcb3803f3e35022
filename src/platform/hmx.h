#pragma once

#include <cstdint>

// The operands of HMX, every one of which must lie in VTCM.
//
// A tile is 32x32 halves. For C[m][n] = sum over k of A[m][k] * W[k][n], the index of a half is
//   A: 64 * (m / 2) + 2 * k + m % 2     W: 64 * (k / 2) + 2 * n + k % 2     C: 64 * (m / 2) + 2 * n + m % 2
//
// An integer tile is 64x32 unsigned bytes, or 32x32 signed bytes of weights. The index of a byte is
//   A: 128 * (m / 4) + 4 * k + m % 4    W: 128 * (k / 4) + 4 * n + k % 4    C: 128 * (m / 4) + 4 * n + m % 4
namespace hexatile::hmx {

inline constexpr uint32_t kTileBytes = 2048;  // and a tile's alignment
inline constexpr uint32_t kMaxDeepTiles = 32;

// 32 low words, then 32 high words, one of each for a column. With high words of zero, a column's results
// are multiplied by the low half of its low word, and its high half is added.
inline constexpr uint32_t kBiasBytes = 256;  // and its alignment

// For integers, the high word is added to a column's sums, and this low word then selects their byte from bit
// `shift` on.
constexpr uint32_t byte_selector(uint32_t shift) { return (24 - shift) << 10; }

}  // namespace hexatile::hmx
