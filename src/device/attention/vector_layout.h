#pragma once

#include <cstdint>

#include "device/attention/vector.h"

namespace hexatile::device::attention {

// Offsets within one thread's part of each memory, named as in kernels::QueryTile.
struct VectorLayout {
  VectorLayout(const Problem& problem, const VectorTiling& tiling, const Target& target);

  bool wide;
  uint32_t tiles;  // in the whole problem
  uint32_t block_cells;
  uint32_t statistics_floats;  // in each of the four arrays

  uint32_t rows, statistics, queries, weights;
  uint32_t workspace_bytes;

  uint32_t outputs, scores, decoded, ring;
  uint32_t slot_bytes;
  uint32_t scratch_bytes;
};

}  // namespace hexatile::device::attention
