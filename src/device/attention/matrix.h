#pragma once

#include <cstdint>

#include "device/attention/vector.h"

// Attention on HMX. A pass holds some rows of some KV heads in VTCM, and takes them through the cells a
// chunk at a time: all threads pack the chunk's keys and values, then each takes tiles of 32 rows.
namespace hexatile::device::attention {

struct MatrixTiling {
  // These limits keep every size within 32 bits.
  static constexpr uint32_t kMaxHeads = 16;
  static constexpr uint32_t kMaxRowTiles = 512;
  static constexpr uint32_t kMaxBlocks = 32;

  uint32_t heads = 0;      // KV heads in a pass
  uint32_t row_tiles = 0;  // of each
  uint32_t blocks = 0;     // mask blocks in a chunk: a power of two
};

// The tuning of wire::Attention. The HMX kernel needs both parts: it falls back to HVX if FP16 overflows.
struct Tiling {
  VectorTiling vector;
  MatrixTiling matrix;
};

// kNeverFits unless the tiling is safe to run.
Footprint matrix_footprint(const Problem& problem, const MatrixTiling& tiling, const Target& target);
// Returns false if FP16 overflowed. The output is then undefined.
bool attend_on_matrix_unit(Context& context, const Problem& problem, const MatrixTiling& tiling);

// Offsets in the scratchpad and the workspace.
struct MatrixLayout {
  MatrixLayout(const Problem& problem, const MatrixTiling& tiling, const Target& target);

  uint32_t key_tiles, value_tiles;  // across a head
  uint32_t spans;
  uint32_t constants;
  uint32_t chunks, chunk_bytes;              // for each head: its keys, then its values
  uint32_t tiles, tile_bytes;                // for each tile of rows: its queries, then its FP32 outputs
  uint32_t threads, thread_bytes;            // for each thread, the next line's or the line's after:
  uint32_t shifts, products, product_bytes;  // two sets of outputs and scores
  uint32_t columns, ring, slot_bytes;
  uint32_t softmax_states, summaries, overflow_flags;  // in the workspace
  Footprint footprint;
};

// The running softmax of a tile of rows.
struct alignas(kVectorBytes) SoftmaxState {
  float statistics[4 * 32];
  kernels::QueryRow rows[32];
};

}  // namespace hexatile::device::attention
