#include "device/matmul/hmx_layout.h"

#include <algorithm>
#include <bit>

#include "kernels/hmx/kernels.h"
#include "platform/hmx.h"

namespace hexatile::device {
namespace {

bool is_safe(const ProjectionShape& shape, const HmxChunks& chunks, const Target& target) {
  return target.hmx != 0 && shape.inputs != 0 && shape.inputs <= target.scratch_bytes &&  //
         chunks.tokens != 0 && chunks.tokens % kTileTokens == 0 && chunks.tokens <= target.scratch_bytes &&
         chunks.inputs != 0 && chunks.inputs % tiles::kSliceInputs == 0 &&
         chunks.inputs <= kernels::kMaxProductInputs && chunks.lanes != 0 && chunks.lanes <= target.threads &&
         (chunks.strips == 1 || chunks.strips == 2) && (!shape.in_place || chunks.tokens >= shape.tokens);
}

}  // namespace

HmxLayout hmx_layout(const ProjectionShape& shape, const HmxChunks& chunks, const Target& target) {
  HmxLayout layout{.footprint = kNeverFits};
  if (!is_safe(shape, chunks, target)) return layout;
  const uint64_t tokens = chunks.tokens;
  const uint32_t padded_inputs = round_up(shape.inputs, tiles::kTileInputs);
  const uint32_t slice_inputs = std::min(chunks.inputs, padded_inputs);
  uint32_t panel_bytes = 0;
  for (uint32_t i = 0; i < shape.count; ++i) {
    const ProjectionShape::Matrix& matrix = shape.matrices[i];
    const uint32_t bytes = round_up<uint32_t>(tiles::panel_bytes(matrix.type, slice_inputs), kVectorBytes);
    panel_bytes = std::max(panel_bytes, bytes);
    if (matrix.tiled_rows < matrix.rows) layout.packed_bytes = std::max(layout.packed_bytes, bytes);
  }

  Allocator lane;
  const auto take_two = [&](uint64_t bytes, uint32_t alignment = kVectorBytes) {
    return std::array{lane.take(bytes, alignment), lane.take(bytes, alignment)};
  };
  layout.panels = take_two(panel_bytes);
  layout.row_factors = take_two(tiles::kPanelRows * sizeof(float));
  layout.staging = lane.take(0, hmx::kTileBytes);
  layout.staged_row_bytes = padded_inputs * sizeof(float);
  const uint32_t strip_bytes = tiles::kPanelRows * slice_inputs * sizeof(uint16_t);
  layout.strips[0] = lane.take(strip_bytes);
  layout.strips[1] = chunks.strips == 2 ? lane.take(strip_bytes) : layout.strips[0];
  layout.products = take_two(tokens * tiles::kPanelRows * sizeof(uint16_t), hmx::kTileBytes);
  layout.sums = take_two(tokens * tiles::kPanelRows * sizeof(float));
  const uint64_t lane_bytes = round_up(
      std::max(lane.used(), layout.staging + uint64_t{4} * layout.staged_row_bytes), hmx::kTileBytes);

  Allocator scratch;
  layout.activations = scratch.take(tokens * padded_inputs * sizeof(uint16_t));
  layout.first_lane = scratch.take(chunks.lanes * lane_bytes, hmx::kTileBytes);
  layout.lane_bytes = static_cast<uint32_t>(lane_bytes);
  layout.bias_block = scratch.take(hmx::kBiasBytes, hmx::kBiasBytes);
  layout.token_factors = scratch.take(tokens * kVectorBytes);

  const uint64_t workspace_bytes = uint64_t{chunks.lanes} * layout.packed_bytes;
  if (workspace_bytes <= target.workspace_bytes / 2) layout.footprint = {scratch.used(), workspace_bytes};
  return layout;
}

Footprint hmx_footprint(const ProjectionShape& shape, const HmxTiling& tiling, const Target& target) {
  return hmx_layout(shape, std::bit_cast<HmxChunks>(tiling.chunks), target).footprint;
}

}  // namespace hexatile::device
