#pragma once

#include <cstdint>

#include "device/attention/problem.h"
#include "device/layout.h"

// Attention on vector units: HVX, or a CPU's. A thread takes a tile of query rows through its cells.
namespace hexatile::device::attention {

struct VectorTiling {
  uint32_t heads = 1;   // KV heads in a tile
  uint32_t rows = 1;    // rows of each
  uint32_t cells = 1;   // in a block
  uint32_t splits = 1;  // threads that share a tile's cells
};

VectorTiling solve_vector_tiling(const Problem& problem, const Target& target);
// kNeverFits unless the tiling is safe to run.
Footprint vector_footprint(const Problem& problem, const VectorTiling& tiling, const Target& target);
void attend_on_vectors(Context& context, const Problem& problem, const VectorTiling& tiling);

}  // namespace hexatile::device::attention
