#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/attention.h"

// Attention on HMX, for 32 query rows and a chunk of up to 32 mask blocks at a time. HMX multiplies FP16
// tiles, and HVX turns its scores into weights in place.
// A kernel that meets a number too large for FP16 makes `overflow_flag`, a vector, non-zero. Later kernels
// are still safe to run, but their results must be discarded.
namespace hexatile::kernels {

inline constexpr uint32_t kScoreRows = 32;
inline constexpr uint32_t kHalfTileBytes = 2048;

// Larger FP16 scores are too imprecise. They are computed again with each row's maximum, its centre,
// subtracted.
inline constexpr float kMaxPreciseScore = 32;

// The constants of a chunk of `blocks`: a tile for the bias blocks, then tiles of ones.
constexpr uint32_t constant_tiles(uint32_t blocks) { return 1 + 2 * blocks; }

// The tiles of one KV head's chunk.
struct ChunkTiles {
  std::byte* keys;    // [32 cells][32 of the key size]
  std::byte* values;  // [32 of the value size][32 cells]
  const std::byte* constants;
  uint32_t key_tiles;  // across a key
  uint32_t value_tiles;
  uint32_t blocks;
};

// What HMX needs for 32 rows and the blocks that they see.
struct TileProducts {
  ChunkTiles chunk;
  uint32_t visible;         // a bit for each block
  std::byte* queries;       // [32 of the key size]
  std::byte* scores;        // two tiles for each visible block
  std::byte* outputs;       // [32 of the value size], then the sums of the weights
  const std::byte* shifts;  // null, or a tile that centres the scores
};

// The same, with what HVX needs for the softmax.
struct ScoreTile {
  QueryTile rows;  // its `row` has 32 entries: the last row repeats
  TileProducts products;
  MaskSummary mask;
  uint32_t first_cell;  // of the chunk
  uint32_t cells;       // of the cache
  std::byte* overflow_flag;
};

struct AttentionTileKernels {
  void (*fill_constants)(std::byte* constants, uint32_t blocks);
  // Packs group `group` of 32 cells of one head after another, whose tiles are `head_bytes` apart.
  struct Packing {
    ChunkTiles chunk;
    uint32_t heads;
    uint32_t head_bytes;
    uint32_t size;
    uint32_t group;
    std::byte* columns;  // transposed_bytes() of scratch
    std::byte* overflow_flag;
  };
  void (*pack_keys)(const CacheBlock& block, const Packing& packing);
  void (*pack_values)(const CacheBlock& block, const Packing& packing);
  // Also clears the rows' outputs.
  void (*pack_queries)(const QueryTile& rows, std::byte* tiles, std::byte* overflow_flag);

  // For the HMX thread.
  void (*multiply_keys)(const TileProducts& products);
  void (*multiply_values)(const TileProducts& products);

  // Caps and masks the scores. If they are precise enough, or `centres` are given, it turns them into
  // weights, raises the rows' maxima and returns true. If not, it leaves each row's centre in rows.row_temp.
  bool (*softmax)(const ScoreTile& tile, const float* centres);
  // Writes the tile that subtracts those centres, or returns null if softmax() will do that itself.
  const std::byte* (*pack_shifts)(const ScoreTile& tile, std::byte* shifts);
  // Adds the products of the weights to the rows' outputs and sums.
  void (*accumulate)(const ScoreTile& tile);
};

}  // namespace hexatile::kernels
