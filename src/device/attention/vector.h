#pragma once

#include <cstdint>

#include "device/attention/problem.h"
#include "device/layout.h"

// Attention on vector units: HVX, or a CPU's. A thread takes a tile of query rows through its cells.
namespace hexatile::device::attention {

struct VectorTiling {
  // These limits keep every size within 32 bits, and HVX's integer sums over a block too.
  static constexpr uint32_t kMaxRows = 4 * kernels::kWideRows;
  static constexpr uint32_t kMaxCells = 256;

  uint32_t heads = 1;   // KV heads in a tile
  uint32_t rows = 1;    // rows of each
  uint32_t cells = 1;   // in a block
  uint32_t splits = 1;  // threads that share a tile's cells
};

// With fewer rows than this, the wide method leaves too many of its lanes empty.
inline constexpr uint32_t kMinWideRows = 20;

// Whether a tile may have several KV heads.
bool may_share_tiles(const Problem& problem, const Target& target);
uint32_t count_tiles(const Problem& problem, const VectorTiling& tiling);

// Offsets within one thread's part of the scratchpad and the workspace, named as in kernels::QueryTile.
struct VectorLayout {
  VectorLayout(const Problem& problem, const VectorTiling& tiling, const Target& target);

  bool wide, packed;
  uint32_t tiles;  // in the whole problem
  uint32_t block_cells;
  uint32_t statistics_floats;  // in each of the four arrays

  uint32_t rows, statistics, queries, weights;
  uint32_t workspace_bytes;

  uint32_t outputs, scores, decoded, ring;
  uint32_t slot_bytes;
  uint32_t scratch_bytes;
};

// kNeverFits unless the tiling is safe to run.
Footprint vector_footprint(const Problem& problem, const VectorTiling& tiling, const Target& target);
void attend_on_vectors(Context& context, const Problem& problem, const VectorTiling& tiling);

}  // namespace hexatile::device::attention
