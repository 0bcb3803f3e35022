#include <algorithm>

#include "device/attention/vector.h"

namespace hexatile::device::attention {

using kernels::kMaskBlock;
using kernels::kWideRows;
using kernels::padded_size;

bool may_share_tiles(const Problem& problem, const Target& target) {
  return !target.is_npu() || problem.has_adjacent_heads();
}

uint32_t count_tiles(const Problem& problem, const VectorTiling& tiling) {
  return problem.sequences * ceil_div(problem.kv_heads, tiling.heads) *
         ceil_div(problem.head_rows, tiling.rows);
}

VectorLayout::VectorLayout(const Problem& problem, const VectorTiling& tiling, const Target& target)
    : wide(!target.is_npu() && tiling.heads == 1 && tiling.rows >= kMinWideRows &&
           tiling.cells <= kMaskBlock),
      packed(target.is_npu() && problem.has_packed_types() && tiling.cells >= kernels::kDecodedCells),
      tiles(count_tiles(problem, tiling)),
      block_cells(round_up(tiling.cells, kMaskBlock)) {
  const uint32_t row_count = wide ? round_up(tiling.rows, kWideRows) : tiling.heads * tiling.rows;
  const uint32_t key_bytes = padded_size(problem.keys.shape[0]) * sizeof(float);
  const uint32_t value_bytes = padded_size(problem.values.shape[0]) * sizeof(float);
  statistics_floats = padded_size(row_count);

  Allocator workspace;
  // QueryRow holds pointers, which are no larger on the DSP, so a tiling that fits on the host also fits
  // there.
  rows = workspace.take(row_count * sizeof(kernels::QueryRow));
  statistics = workspace.take(4 * statistics_floats * sizeof(float));
  queries = workspace.take(row_count * key_bytes);
  weights = workspace.take(kernels::kRowsAtOnce * block_cells * sizeof(uint16_t));
  workspace_bytes = workspace.take(0);

  const uint32_t stride = problem.widest_staged_stride(tiling.heads);
  const uint32_t staged_cells = packed ? round_up(tiling.cells, kernels::kDecodedCells) : tiling.cells;
  slot_bytes = target.is_npu() ? staged_cells * stride + kSlotPadding : 0;
  uint32_t decoded_bytes = (wide ? kMaskBlock : kernels::kDecodedCells) * std::max(key_bytes, value_bytes);
  // There must be room for either method, since the fuzzer runs the NPU's plans on the CPU's kernels.
  if (packed) {
    decoded_bytes = std::max(
        decoded_bytes, kernels::transposed_bytes(stride) + tiling.heads * value_bytes / 64 * block_cells);
  }
  Allocator scratch;
  outputs = scratch.take(row_count * value_bytes);
  scores = scratch.take(row_count * block_cells * sizeof(float));
  decoded = scratch.take(decoded_bytes);
  ring = scratch.take(2 * slot_bytes);
  scratch_bytes = scratch.take(0);
}

Footprint vector_footprint(const Problem& problem, const VectorTiling& tiling, const Target& target) {
  const auto within = [](uint32_t value, uint32_t most) { return value >= 1 && value <= most; };
  if (!within(tiling.rows, VectorTiling::kMaxRows) ||
      !within(tiling.heads, VectorTiling::kMaxRows / tiling.rows) ||
      !within(tiling.cells, VectorTiling::kMaxCells) || !within(tiling.splits, target.threads) ||
      (tiling.heads > 1 && !may_share_tiles(problem, target))) {
    return kNeverFits;
  }
  const VectorLayout layout(problem, tiling, target);
  if (tiling.splits > 1 && layout.tiles > target.threads / tiling.splits) return kNeverFits;
  return {uint64_t{layout.scratch_bytes} * target.threads, uint64_t{layout.workspace_bytes} * target.threads};
}

}  // namespace hexatile::device::attention
