#pragma once

#include "kernels/hmx/kernels.h"
#include "kernels/hvx/simd.h"
#include "platform/hmx.h"

// The members of TokenStatisticsKernels, and what they share.
namespace hexatile::kernels::hvx {

inline constexpr uint32_t kGroupBytes = kVectorBytes / tiles::kTileGroups;  // of a pair's vector

inline std::byte* first_vector(const TokenTiles& tokens, uint32_t pair) {
  return tokens.tiles + pair / kTokenPairsInTile * tokens.stride + pair % kTokenPairsInTile * kVectorBytes;
}

template <class Combine>
int32_t reduce_words(Vector words, Combine combine) {
#pragma unroll
  for (int32_t bytes = 64; bytes >= 4; bytes /= 2) words = combine(words, Q6_V_vror_VR(words, bytes));
  return Q6_R_vextract_VR(words, 0);
}

Outliers find_outliers(const TokenTiles& tokens, std::byte* scratch);
void gather_outliers(const TokenTiles& tokens, const Outliers& outliers);

void sum_tokens(const TokenTiles& tokens, Interval input_tiles, const Mean& mean);
void quantise_mean(const TokenTiles& tokens, const Outliers& outliers, Mean& mean);
void project_on_mean(const TokenTiles& tokens, const Mean& mean, std::byte* factors);

}  // namespace hexatile::kernels::hvx
