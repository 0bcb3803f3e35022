#pragma once

#include "kernels/attention_tiles.h"
#include "kernels/hvx/attention_cache.h"

// What the kernels of kernels/attention_tiles.h share. Vector p of a tile holds rows 2p and 2p + 1.
namespace hexatile::kernels::hvx {

inline constexpr uint32_t kRowPairs = kScoreRows / 2;

// Powers of two keep small numbers out of FP16's subnormals. Queries are scaled up, and HMX's bias block
// undoes that. The greatest weight is 2^kWeightBits, and HMX divides the weighted sums by 2^kSumBits.
inline constexpr int32_t kQueryBits = 4;
inline constexpr int32_t kWeightBits = 8;
inline constexpr int32_t kSumBits = 3;

// Sets the flag if any of these FP16 magnitudes has reached `limit`.
inline void flag_overflow(std::byte* overflow_flag, Vector magnitudes, uint16_t limit = 0x7BFF) {
  raw::store(overflow_flag, Q6_V_vor_VV(raw::load(overflow_flag),
                                        Q6_Vuh_vsub_VuhVuh_sat(magnitudes, splat_half(limit - 1))));
}

// Copies a vector's words to all its lanes, one after another.
class WordBroadcast {
 public:
  Vector operator()(Vector words) const { return Q6_V_vdelta_VV(words, Q6_V_vxor_VV(lanes_, word_)); }
  void next() { word_ = Q6_Vb_vadd_VbVb(word_, Q6_Vb_vsplat_R(4)); }

 private:
  struct alignas(kVectorBytes) Offsets {
    uint8_t of_word[kVectorBytes];
    constexpr Offsets() : of_word() {
      for (uint32_t byte = 0; byte < kVectorBytes; ++byte) of_word[byte] = byte & ~3U;
    }
  };
  static Vector offsets() {
    static constexpr Offsets kOffsets;
    return raw::load(&kOffsets);
  }

  Vector lanes_ = offsets();
  Vector word_ = Q6_V_vzero();
};

void pack_keys(const CacheBlock& block, const AttentionTileKernels::Packing& packing);
void pack_values(const CacheBlock& block, const AttentionTileKernels::Packing& packing);
void pack_queries(const QueryTile& rows, std::byte* tiles, std::byte* overflow_flag);
bool softmax_tile(const ScoreTile& tile, const float* centres);
const std::byte* pack_shifts(const ScoreTile& tile, std::byte* shifts);

}  // namespace hexatile::kernels::hvx
