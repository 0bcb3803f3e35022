#pragma once

#include <cstdint>

#include "device/layout.h"
#include "device/matmul/projection.h"

// A projection on HVX or on the CPU's vector unit, with the tiled dot-product kernels.
namespace hexatile::device {

struct VectorTiling {
  uint32_t prepared_tokens = 0;  // how many are quantised at a time
  uint32_t slot_bytes = 0;       // the largest slice of a panel
  uint32_t slots = 0;            // in each thread's ring
};

VectorTiling solve_vector_tiling(const ProjectionShape& shape, const Target& target);

// kNeverFits unless the tiling is safe to run.
Footprint vector_footprint(const ProjectionShape& shape, const VectorTiling& tiling, const Target& target);

// On the NPU, each thread that is done starts on the weights of `next`.
void project_on_vectors(Context& context, const Projection& projection, const VectorTiling& tiling,
                        const Projection* next = nullptr);

// Starts fetching this thread's first weights.
void look_ahead_on_vectors(const Context& context, Worker& worker, const Projection& projection,
                           const VectorTiling& tiling);

}  // namespace hexatile::device
