#pragma once

#include "kernels/attention_tiles.h"
#include "kernels/hvx/attention_cache.h"

// What the kernels of kernels/attention_tiles.h share. Vector p of a tile holds rows 2p and 2p + 1.
namespace hexatile::kernels::hvx {

inline constexpr uint32_t kTilePairs = kTileRows / 2;
inline constexpr uint32_t kBatchPairs = kRowBatch / 2;

// Powers of two keep small numbers out of FP16's subnormals. Queries are scaled up, and HMX's bias block
// undoes that. A score at its row's level has the weight 2^kWeightBits, and HMX divides the weighted sums by
// 2^kProductBits.
inline constexpr int32_t kQueryBits = 4;
inline constexpr int32_t kWeightBits = 8;
inline constexpr int32_t kProductBits = 11;
// Products that are to be rotated are divided by the matrix's gain first. So one that overflowed still shows
// after it.
inline constexpr int32_t kRotationBits = 3;
static_assert(1U << 2 * kRotationBits == kOutRotation);

inline constexpr uint16_t kLowestHalf = 0xFBFF;  // of a visible score: minus infinity marks the hidden ones

// The tiles of TileShape::constants.
inline const std::byte* bias_blocks(const TileTask& task) { return task.shape->constants; }
inline const std::byte* shift_weights(const TileTask& task) { return task.shape->constants + kHalfTileBytes; }
inline const std::byte* hadamard_weights(const TileTask& task) {
  return task.shape->constants + 2 * kHalfTileBytes;
}

// TileTask::state has each row's level, which is its greatest score so far truncated to an int16, and then
// the sum of its weights in FP32.
inline constexpr int16_t kNoLevel = INT16_MIN;
inline std::byte* levels_of(const TileTask& task) { return task.state; }
inline std::byte* sums_of(const TileTask& task) { return task.state + kVectorBytes; }

// Sets the flag if any of these unsigned 16-bit magnitudes has reached `limit`.
inline void flag_overflow(std::byte* overflow_flag, Vector magnitudes, uint16_t limit = 0x7BFF) {
  raw::store(overflow_flag, Q6_V_vor_VV(raw::load(overflow_flag),
                                        Q6_Vuh_vsub_VuhVuh_sat(magnitudes, splat_half(limit - 1))));
}

inline bool any(Predicate lanes) { return Q6_R_vextract_VR(Q6_Vw_prefixsum_Q(lanes), kVectorBytes - 4) != 0; }

inline void fill_vectors(std::byte* vectors, uint32_t bytes, Vector value = Q6_V_vzero()) {
#pragma GCC unroll 1
  for (uint32_t i = 0; i < bytes; i += kVectorBytes) raw::store(vectors + i, value);
}

MaskSummary summarise_groups(const std::byte* mask, uint32_t stride, uint32_t tokens, uint32_t cells);
// Applies the cap and the mask to the scores. If that takes FP32, it also subtracts the centres.
void mask_scores(const TileTask& task, const TileMask& mask);
inline bool masks_in_fp32(const TileTask& task) { return task.shape->cap != 0 || task.mask.biased != 0; }

void pack_keys(const CacheTiles& keys, const CellGroup& group);
void pack_values(const CacheTiles& values, const CellGroup& group);

// Turns the first `pairs` vectors of kTilesAtOnce * `quarter` tiles into weights. Unless those are all of a
// tile's vectors, the last is spoilt. `floors` has a 16-bit integer for each row, within 100 of zero: the
// score whose weight is zero. `sums` gets [quarter][pairs] sums of kTilesAtOnce weights, and junk in the
// vector before.
void attention_weights(std::byte* scores, uint32_t quarter, uint32_t pairs, Vector floors, std::byte* sums);

void start_softmax(const TileTask& task, const float* sinks);
void centre_on_levels(TileTask& task);
bool softmax_tile(TileTask& task, const TileMask& mask, bool may_retry);

void pack_queries(const TileTask& task, const std::byte* queries);
void accumulate_products(const TileTask& task);
void finish_rows(const TileTask& task, std::byte* out);

}  // namespace hexatile::kernels::hvx
