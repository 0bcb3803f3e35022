#pragma once

#include <cstdint>

// The operands of HMX, every one of which must lie in VTCM.
//
// A tile is 32x32 halves. For C[m][n] = sum over k of A[m][k] * W[k][n], the index of a half is
//   A: 64 * (m / 2) + 2 * k + m % 2     W: 64 * (k / 2) + 2 * n + k % 2     C: 64 * (m / 2) + 2 * n + m % 2
namespace hexatile::hmx {

inline constexpr uint32_t kTileBytes = 2048;  // and a tile's alignment
inline constexpr uint32_t kMaxDeepTiles = 32;

// 32 low words, then 32 high words, one of each for a column. With high words of zero, a column's results
// are multiplied by the low half of its low word, and its high half is added.
inline constexpr uint32_t kBiasBytes = 256;  // and its alignment

}  // namespace hexatile::hmx
