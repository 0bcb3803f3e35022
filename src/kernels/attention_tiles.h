#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/attention.h"

// Attention on HMX, for a tile of 32 query rows and a chunk of up to 32 groups of cells at a time. HMX
// multiplies FP16 tiles, and HVX turns its scores into weights in place.
//
// A tile may stack the rows of several KV heads. Each row's query is then zero against the keys of the other
// heads, and its products with their values are not read.
//
// A kernel that meets a number too large for FP16 makes `overflow_flag`, a vector, non-zero. Later kernels
// are still safe to run, but their results must be discarded.
namespace hexatile::kernels {

inline constexpr uint32_t kTileRows = 32;
inline constexpr uint32_t kGroupCells = 32;
inline constexpr uint32_t kSpanGroups = 32;  // here bit g of a MaskSummary stands for group g
inline constexpr uint32_t kRowBatch = 8;     // kernels take this many rows at once
inline constexpr uint32_t kTilesAtOnce = 4;  // of scores
inline constexpr uint32_t kHalfTileBytes = 2048;
inline constexpr uint32_t kMaxRotation = 256;  // of a query
inline constexpr uint32_t kOutRotation = 64;
inline constexpr uint32_t kSoftmaxStateBytes = 2 * kVectorBytes;

constexpr uint32_t partial_sum_bytes(uint32_t groups) {
  return kVectorBytes + ceil_div(groups, kTilesAtOnce) * kHalfTileBytes;
}

// Where a tile's rows are, in bytes from the first row's token and head. Rows 2p and 2p + 1 have the same KV
// head. A row that only fills a pair or a batch repeats an earlier one.
struct RowTable {
  uint32_t rows;    // a multiple of kRowBatch
  bool is_aligned;  // the offsets of queries and outputs, to vectors
  std::array<uint32_t, kTileRows> query, out, mask;
  std::array<uint32_t, kTileRows / 2> kv_head;  // of each pair
};

// How one cache lies in tiles.
struct CacheTiles {
  Type type;
  uint32_t size;         // of a head
  uint32_t tiles;        // that a head fills
  uint32_t head_tiles;   // from one head to the next
  uint32_t tile_stride;  // bytes from one 32 values of a group to the next
  uint32_t group_stride;
};

// What all tiles of an op share.
struct TileShape {
  CacheTiles keys, values;
  uint32_t stack;  // KV heads in a tile
  float query_scale;
  float cap;  // 0 for none, or the score is cap * tanh(product / cap)
  std::byte* constants;
  uint32_t query_rotation, out_rotation;  // see wire::Attention; only without stacking
  bool narrows;                           // results to BF16, which must then replace the outputs

  // Of each side of the Hadamard matrix among the constants.
  uint32_t rotation_tiles() const {
    return (query_rotation > out_rotation ? query_rotation : out_rotation) / kTileRows;
  }
  uint32_t constant_bytes() const { return (2 + rotation_tiles() * rotation_tiles()) * kHalfTileBytes; }
};

// One group of staged cells, to be packed for some adjacent heads.
struct CellGroup {
  const std::byte* data;  // with room for 32 cells and two more vectors
  uint32_t stride;
  uint32_t count;
  uint32_t offset;  // of the first head, in each cell
  uint32_t heads;
  bool masked;  // only then may it hold junk
  std::byte* tiles;
  std::byte* columns;  // transposed_bytes() of scratch, for quantised keys
  std::byte* overflow_flag;
};

// One tile of rows against the groups that it sees in one chunk. Pointers are to VTCM.
struct TileTask {
  const TileShape* shape;
  const RowTable* table;
  MaskSummary mask;
  bool fresh;    // `outputs` holds nothing yet
  bool centred;  // `shifts` holds a centre for each row, to be subtracted from its scores before rounding

  std::byte* queries;
  std::byte* packed_queries;  // the same, unless they are to be rotated
  const std::byte* keys;
  const std::byte* values;
  std::byte* shifts;        // one tile
  std::byte* scores;        // a tile for each visible group, rounded up to kTilesAtOnce
  std::byte* partial_sums;  // partial_sum_bytes() of scratch
  std::byte* products;      // [head][32 of the value size]
  std::byte* raw_products;  // the same, unless they are to be rotated
  std::byte* factors;       // a vector, by which softmax() rescales the rows' earlier results
  std::byte* state;         // kSoftmaxStateBytes, kept from chunk to chunk
  std::byte* outputs;       // likewise: FP32 [row][padded value size], not yet divided by the sums
  std::byte* overflow_flag;
};

// The mask from a chunk's first cell on.
struct TileMask {
  const std::byte* data;    // null for none
  const uint32_t* offsets;  // of each row
  const float* slopes;      // of each row; read only if it is biased
  uint32_t cells;           // left in the cache
};

struct AttentionTileKernels {
  // Summarises up to a span of the mask for some tokens. Cells past `cells` count as hidden.
  MaskSummary (*summarise)(const std::byte* mask, uint32_t stride, uint32_t tokens, uint32_t cells);
  void (*fill_constants)(const TileShape& shape);
  // Clears an overflow flag, and returns whether it was set.
  bool (*take_flag)(std::byte* overflow_flag);
  void (*pack_keys)(const CacheTiles& keys, const CellGroup& group);
  void (*pack_values)(const CacheTiles& values, const CellGroup& group);
  void (*pack_queries)(const TileTask& task, const std::byte* queries);

  // For the HMX thread.
  void (*multiply_keys)(const TileTask& task);
  void (*multiply_values)(const TileTask& task);
  // These read what HMX stored, or store what it will read, so a wait must lie between.
  void (*rotate_queries)(const TileTask& task);
  void (*rotate_products)(const TileTask& task);

  // Begins the running softmax, with a sink for each row or with null.
  void (*start)(const TileTask& task, const float* sinks);
  // Centres the rows on their greatest scores so far.
  void (*centre)(TileTask& task);
  // Caps and masks the scores, and turns them into weights. If they are too large to be precise and
  // `may_retry` is set, it instead centres the task and returns false: the keys must be multiplied again.
  bool (*softmax)(TileTask& task, const TileMask& mask, bool may_retry);
  // Adds the products of the weights to the outputs.
  void (*accumulate)(const TileTask& task);
  // Does that for the last chunk, and writes the results, which may replace the outputs. A row that saw no
  // cell gets zeros.
  void (*finish)(const TileTask& task, std::byte* out);
};

}  // namespace hexatile::kernels
