#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "tiles/type.h"

// Flash attention. A cell is one position of the KV cache. Scores are in base 2: a cell's weight is 2^(score
// - maximum).
namespace hexatile::kernels {

struct AttentionTileKernels;  // kernels/attention_tiles.h

inline constexpr float kLog2E = 1.44269504F;
inline constexpr uint16_t kHiddenHalf = 0xFC00;  // minus infinity, in a mask
inline constexpr float kNoScore = -1e38F;        // the maximum of a row that has seen no cell

// Masks are summarised by blocks of cells, a span of 32 blocks at a time.
inline constexpr uint32_t kMaskBlock = 64;
inline constexpr uint32_t kMaskSpan = 32 * kMaskBlock;

// Bit b stands for block b of a span.
struct MaskSummary {
  uint32_t visible = 0;  // some value is not minus infinity
  uint32_t masked = 0;   // some value is not zero
  uint32_t biased = 0;   // some value is neither

  void operator|=(const MaskSummary& other) {
    visible |= other.visible;
    masked |= other.masked;
    biased |= other.biased;
  }
};

// One head of one token.
struct QueryRow {
  const float* query;
  const uint16_t* mask;  // from cell 0; null for none
  std::byte* out;
  float slope;  // multiplies mask values: the ALiBi slope times log2(e)
  float sink;   // a score; kNoScore for none
};

struct HeadShape {
  uint32_t key_size;
  uint32_t value_size;
  float query_scale;           // the product of a scaled query and a key is the score, unless there is a cap:
  float cap;                   // then the score is cap * tanh(product)
  Type out_type = Type::kF32;  // or BF16
  uint32_t query_rotation = 0;  // see wire::Attention
  uint32_t out_rotation = 0;
};

// Consecutive cells of the keys or the values, for each KV head of a tile.
struct CacheBlock {
  const std::byte* data;
  uint32_t stride;
  uint32_t head_stride;
  uint32_t first;  // the first cell's index in the mask
  uint32_t count;
  Type type;
  bool masked;  // false if the mask is all zeros here
};

// Kernels pad a row of floats to this size, and decode this many cells at a time.
constexpr uint32_t padded_size(uint32_t size) { return (size + 31) & ~31U; }
inline constexpr uint32_t kDecodedCells = 32;
// The packed method takes up to this many rows at once, and transposes 32 staged cells into this many bytes.
inline constexpr uint32_t kRowsAtOnce = 4;
constexpr uint32_t transposed_bytes(uint32_t stride) { return kDecodedCells * stride + kVectorBytes; }
// The wide method takes rows in panels whose size divides this, and one mask block at a time.
inline constexpr uint32_t kWideRows = 48;

// Query rows that go through the cells together, and their running softmax. Arrays are 128-byte aligned,
// and have room for all rows, rounded up to kWideRows for the wide method.
struct QueryTile {
  HeadShape shape;
  uint32_t heads;        // KV heads
  uint32_t head_rows;    // rows of each
  uint32_t padded_rows;  // floats in `maxima` and the like: a multiple of 32
  uint32_t block_cells;  // at least any block's count; a multiple of kMaskBlock
  Type key_type;
  void (*to_floats)(Type, const std::byte*, uint32_t, float*);

  // Cached memory, which scalar code may read.
  const QueryRow* row;
  float* maxima;
  float* sums;
  float* factors;  // by which the latest block rescales the earlier results
  float* row_temp;
  float* queries;     // [row][padded key size]
  uint16_t* weights;  // [kRowsAtOnce][block_cells]

  // The scratchpad.
  float* outputs;  // [row][padded value size], not yet divided by the sums
  float* scores;   // [row][block_cells]
  // [kDecodedCells, or kMaskBlock if wide][the larger padded size]. If packed, transposed cells and then
  // [head][block of quants][block_cells].
  float* decoded;

  bool allows_halves = false;  // FP16 arithmetic on the values, where a CPU has it

  uint32_t rows() const { return heads * head_rows; }
};

// One implementation of a tile's loop over the cells: prepare once, then compute_weights and accumulate for
// each block.
// Hidden cells may hold anything.
struct AttentionMethod {
  void (*prepare)(const QueryTile& tile);
  void (*compute_weights)(const QueryTile& tile, const CacheBlock& keys);
  void (*accumulate)(const QueryTile& tile, const CacheBlock& values);
};

struct AttentionKernels {
  // Summarises up to kMaskSpan values.
  MaskSummary (*summarise)(const uint16_t* mask, uint32_t cells);

  const AttentionMethod* narrow;      // any rows and types
  const AttentionMethod* wide;        // many rows of one KV head; on the CPU only
  const AttentionMethod* packed;      // F16, Q8_0 and Q4_0, staged in VTCM; on the NPU only
  const AttentionTileKernels* tiles;  // on the NPU only

  // Begins the running softmax, with the rows' sinks or with nothing.
  void (*start)(const QueryTile& tile, bool with_sinks);
  // Adds one row's results for other cells to those in `tile`.
  void (*merge)(const QueryTile& tile, const QueryTile& other, uint32_t row);
  // Writes those rows' outputs: zeros for a row that saw no cell.
  void (*finish)(const QueryTile& tile, Interval rows);
};

}  // namespace hexatile::kernels
