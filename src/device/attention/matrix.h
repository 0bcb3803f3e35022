#pragma once

#include <cstdint>

#include "device/attention/mask_map.h"
#include "device/attention/vector.h"

// Attention on HMX. A pass holds some rows of some KV heads in VTCM, as tiles of 32 that are dealt to the
// threads, and takes them through the cells a chunk at a time. device/attention/schedule.h has the order.
namespace hexatile::device::attention {

struct MatrixTiling {
  // These limits keep every size within 32 bits.
  static constexpr uint32_t kMaxHeads = 32;
  static constexpr uint32_t kMaxRounds = 32;

  uint8_t heads = 0;          // KV heads in a pass: a divisor of them all
  uint8_t stack = 1;          // of those, in one tile: a divisor
  uint8_t fetched_heads = 1;  // a multiple of `heads`, since DMA moves long rows in less time than short ones
  uint8_t groups = 1;         // of cells, in a chunk
  uint32_t row_tiles = 1;     // of each head, in a pass
};

// The tuning of wire::Attention. The HMX kernel needs both parts: it falls back to HVX if FP16 overflows.
struct Tiling {
  VectorTiling vector;
  MatrixTiling matrix;
};

// Whether a pass may have several KV heads.
inline bool may_share_passes(const Problem& problem) { return problem.has_adjacent_heads(); }
// Whether this many heads' rows fit one tile.
inline bool may_stack(const Problem& problem, uint32_t heads) {
  return heads == 1 ||
         (!problem.rotates() && uint64_t{heads} * round_up(problem.head_rows, 2U) <= kernels::kTileRows);
}

// kNeverFits unless the tiling is safe to run.
Footprint matrix_footprint(const Problem& problem, const MatrixTiling& tiling, const Target& target);
// Returns false if FP16 overflowed. The output is then undefined.
bool attend_on_matrix_unit(Context& context, const Problem& problem, const MatrixTiling& tiling);

// The rows of a tile, for the kernels and as boxes for DMA.
struct TileRows : kernels::RowTable {
  // Some adjacent query heads of some tokens, counted from the tile's first.
  struct Box {
    uint32_t row, token, tokens, head, heads;
  };
  std::array<Box, 3> boxes;
  uint32_t box_count;
  uint32_t tokens;
  std::array<uint32_t, kernels::kTileRows> head;
};

// Offsets in the scratchpad and the workspace.
struct MatrixLayout {
  MatrixLayout(const Problem& problem, const MatrixTiling& tiling, const Target& target);

  kernels::TileShape shape;
  uint32_t rounds;  // tiles of a pass for each thread
  uint32_t slots;   // tiles whose state each thread keeps
  uint32_t tables;  // Tiles repeat their rows' pattern with this period. The last has a table of its own.
  bool stages_queries, stages_outputs;  // through DMA

  uint32_t constants;
  uint32_t keys, key_bytes, values, value_bytes;  // two chunks of each

  uint32_t threads, thread_bytes;  // for each thread:
  uint32_t overflow_flag, factors, temporary, staged_queries;
  uint32_t ring, ring_slot_bytes;
  uint32_t shifts;                   // one for each of two steps
  uint32_t scores, score_bytes;      // likewise
  uint32_t products, product_bytes;  // likewise
  uint32_t packed_queries;           // likewise, if they are rotated
  uint32_t raw_products;             // only one, which HMX alone uses
  uint32_t queries, query_bytes;     // one for each slot
  uint32_t outputs, output_bytes;    // likewise, each followed by its softmax's state

  uint32_t mask_map, row_tables;  // in the workspace
  Footprint footprint;

  // A softmax may multiply its keys again, two phases after their step, and other threads may by then be a
  // phase further. The chunks that are packed until then need buffers of their own.
  uint32_t key_buffers() const { return rounds == 1 ? 4 : 3; }
};

void describe_tile(const Problem& problem, const MatrixLayout& layout, uint32_t row_tile, TileRows& rows);

}  // namespace hexatile::device::attention
