// A build without the HMX pipeline never chooses it.
#include "device/matmul/hmx.h"

namespace hexatile::device {

[[gnu::weak]] HmxTiling solve_hmx_tiling(const ProjectionShape&, const Target&) { return {}; }
[[gnu::weak]] Footprint hmx_footprint(const ProjectionShape&, const HmxTiling&, const Target&) {
  return kNeverFits;
}
[[gnu::weak]] void project_on_hmx(Context&, const Projection&, const HmxTiling&) {}

}  // namespace hexatile::device
