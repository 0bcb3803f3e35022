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

// Projections of one shape that do not depend on each other: an op's experts, or its batches.
class ProjectionSeries {
 public:
  virtual uint32_t size() const = 0;
  virtual uint32_t tokens(uint32_t member) const = 0;  // may be none
  virtual Projection projection(uint32_t member) const = 0;

 protected:
  ~ProjectionSeries() = default;
};

// Runs a whole series behind one barrier, each thread preparing the tokens that it needs. False, with nothing
// done, on the NPU and wherever that would not be safe or not fit the first `workspace_bytes`.
bool project_series(Context& context, const ProjectionShape& shape, const ProjectionSeries& series,
                    VectorTiling tiling, uint32_t workspace_bytes);

// Starts fetching this thread's first weights.
void look_ahead_on_vectors(const Context& context, Worker& worker, const Projection& projection,
                           const VectorTiling& tiling);

}  // namespace hexatile::device
