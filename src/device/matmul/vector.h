#pragma once

#include <cstdint>

#include "device/layout.h"
#include "device/matmul/projection.h"
#include "kernels/matmul.h"

// A projection on HVX or on the CPU's vector unit, with the tiled dot-product kernels.
namespace hexatile::device {

struct VectorTiling {
  uint32_t prepared_tokens = 0;  // how many are quantised at a time
  uint32_t slot_bytes = 0;       // the largest slice of a panel
  uint32_t slots = 0;            // in each thread's ring
};

// Offsets in the scratchpad and the workspace.
struct VectorLayout {
  VectorLayout(const ProjectionShape& shape, const VectorTiling& tiling, const Target& target);

  uint32_t rings = 0;   // scratch: each thread's DMA slots
  uint32_t sums = 0;    // scratch: each thread's sums, for one matrix or for the two of a GLU
  uint32_t packed = 0;  // workspace: each thread's copy of a slice of untiled weights
  std::array<uint32_t, wire::Matmul::kMaxMatrices> prepared{};  // workspace: each matrix's quantised tokens
  Footprint footprint;
};

// The size of one matrix's sums in one thread.
inline constexpr uint32_t kSumsBytes = kernels::kMaxPanelTokens * tiles::kPanelRows * sizeof(float);

// The size of the shortest slice of a panel, in the widest of the matrices' types.
uint32_t min_slot_bytes(const ProjectionShape& shape);

// kNeverFits unless the tiling is safe to run.
Footprint vector_footprint(const ProjectionShape& shape, const VectorTiling& tiling, const Target& target);

// On the NPU, each thread that finishes prefetches the weights of `next`.
void project_on_vectors(Context& context, const Projection& projection, const VectorTiling& tiling,
                        const Projection* next = nullptr);

class ProjectionSeries;  // device/matmul/operands.h

// Runs all the projections in one parallel section, each thread preparing the tokens that it needs. It does
// nothing and returns false on the NPU, if an output overlaps the input, or if `workspace_bytes` is too
// little.
bool project_series(Context& context, const ProjectionShape& shape, const ProjectionSeries& series,
                    VectorTiling tiling, uint32_t workspace_bytes);

// Starts fetching this thread's first weights.
void prefetch_weights(const Context& context, Worker& worker, const Projection& projection,
                      const VectorTiling& tiling);

}  // namespace hexatile::device
