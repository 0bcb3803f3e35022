#include <algorithm>

#include "device/matmul/hmx.h"
#include "kernels/hmx/kernels.h"
#include "platform/hmx.h"

namespace hexatile::device {
namespace {

bool is_safe(const ProjectionShape& shape, const HmxTiling& tiling, const Target& target) {
  return target.hmx != 0 && shape.inputs != 0 && shape.inputs <= target.scratch_bytes &&  //
         tiling.tokens != 0 && tiling.tokens % kTileTokens == 0 && tiling.tokens <= target.scratch_bytes &&
         tiling.inputs != 0 && tiling.inputs % tiles::kSliceInputs == 0 &&
         tiling.inputs <= kernels::kMaxProductInputs && tiling.threads != 0 &&
         tiling.threads <= target.threads && (tiling.weight_buffers == 1 || tiling.weight_buffers == 2) &&
         (!shape.in_place || tiling.tokens >= shape.tokens);
}

}  // namespace

HmxLayout::HmxLayout(const ProjectionShape& shape, const HmxTiling& tiling, const Target& target) {
  if (!is_safe(shape, tiling, target)) return;
  const uint64_t tokens = tiling.tokens;
  const uint32_t padded_inputs = round_up(shape.inputs, tiles::kTileInputs);
  const uint32_t slice_inputs = std::min(tiling.inputs, padded_inputs);
  uint32_t panel_bytes = 0;
  for (uint32_t i = 0; i < shape.count; ++i) {
    const ProjectionShape::Matrix& matrix = shape.matrices[i];
    const uint32_t bytes = round_up<uint32_t>(tiles::panel_bytes(matrix.type, slice_inputs), kVectorBytes);
    panel_bytes = std::max(panel_bytes, bytes);
    if (matrix.tiled_rows < matrix.rows) packed_bytes = std::max(packed_bytes, bytes);
  }

  Allocator own;
  const auto take_two = [&](uint64_t bytes, uint32_t alignment = kVectorBytes) {
    return std::array{own.take(bytes, alignment), own.take(bytes, alignment)};
  };
  panels = take_two(panel_bytes);
  row_factors = take_two(tiles::kPanelRows * sizeof(float));
  staging = own.take(0, hmx::kTileBytes);
  staged_row_bytes = padded_inputs * sizeof(float);
  const uint32_t expanded_bytes = tiles::kPanelRows * slice_inputs * sizeof(uint16_t);
  weights[0] = own.take(expanded_bytes);
  weights[1] = tiling.weight_buffers == 2 ? own.take(expanded_bytes) : weights[0];
  products = take_two(tokens * tiles::kPanelRows * sizeof(uint16_t), hmx::kTileBytes);
  sums = take_two(tokens * tiles::kPanelRows * sizeof(float));
  const uint64_t total =
      round_up(std::max(own.used(), staging + uint64_t{4} * staged_row_bytes), hmx::kTileBytes);

  Allocator scratch;
  activations = scratch.take(tokens * padded_inputs * sizeof(uint16_t));
  first_thread = scratch.take(tiling.threads * total, hmx::kTileBytes);
  thread_bytes = static_cast<uint32_t>(total);
  bias_block = scratch.take(hmx::kBiasBytes, hmx::kBiasBytes);
  token_factors = scratch.take(tokens * kVectorBytes);

  const uint64_t workspace_bytes = uint64_t{tiling.threads} * packed_bytes;
  if (workspace_bytes <= target.workspace_bytes / 2) footprint = {scratch.used(), workspace_bytes};
}

}  // namespace hexatile::device
