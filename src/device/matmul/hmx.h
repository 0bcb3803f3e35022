#pragma once

#include <array>
#include <cstdint>

#include "device/layout.h"
#include "device/matmul/projection.h"

// A projection on HMX, with FP16 activations and weights expanded by HVX.
namespace hexatile::device {

// At most five words: it travels in the command's tuning.
struct HmxTiling {
  uint32_t min_tokens = 0;  // from how many tokens HMX is the cheaper unit; 0 for never
  std::array<uint32_t, 4> chunks{};
};

// Called by the host. The tiling must serve any token count from min_tokens up to shape.tokens.
HmxTiling solve_hmx_tiling(const ProjectionShape& shape, const Target& target);

// kNeverFits unless the tiling is safe to run. At most half of the workspace may be used, from its start.
Footprint hmx_footprint(const ProjectionShape& shape, const HmxTiling& tiling, const Target& target);

// For thread 0, outside parallel sections. It tells the cache tracker of the input, residual and outputs.
void project_on_hmx(Context& context, const Projection& projection, const HmxTiling& tiling);

}  // namespace hexatile::device
