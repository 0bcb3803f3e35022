#include "device/attention/vector_layout.h"

#include <algorithm>

namespace hexatile::device::attention {
namespace {

using kernels::kMaskBlock;
using kernels::kWideRows;
using kernels::padded_size;

// These keep every size within 32 bits, and the NPU's integer sums over a block too.
constexpr uint32_t kMaxTileRows = 4 * kWideRows;
constexpr uint32_t kMaxBlockCells = 256;

constexpr uint32_t kMinWideRows = 20;    // fewer leave too much of a panel empty
constexpr uint32_t kMaxSharedRows = 64;  // in a tile of several heads
constexpr uint32_t kMinSplitCells = 128;

bool may_share_tiles(const Problem& problem, const Target& target) {
  return !target.is_npu() || problem.has_adjacent_heads();
}

uint32_t count_tiles(const Problem& problem, const VectorTiling& tiling) {
  return problem.sequences * ceil_div(problem.kv_heads, tiling.heads) *
         ceil_div(problem.head_rows, tiling.rows);
}

// Whole cells are the cheapest to read, so deep caches are split by cells, and shallow ones by heads.
void spread_over_threads(const Problem& problem, const Target& target, VectorTiling& tiling) {
  const auto splits = [&] {
    return std::clamp(target.threads / count_tiles(problem, tiling), 1U,
                      ceil_div(problem.cells, kMinSplitCells));
  };
  const auto balanced = [&] {
    const uint64_t parts = uint64_t{count_tiles(problem, tiling)} * splits();
    return parts % target.threads == 0 || parts >= 4 * uint64_t{target.threads};
  };
  while (tiling.heads > 1 && !balanced()) tiling.heads = ceil_div(tiling.heads, 2U);
  while (tiling.rows > kWideRows && count_tiles(problem, tiling) < target.threads) {
    tiling.rows = round_down(tiling.rows - 1, kWideRows);
  }
  tiling.splits = splits();
}

}  // namespace

VectorLayout::VectorLayout(const Problem& problem, const VectorTiling& tiling, const Target& target)
    : wide(!target.is_npu() && tiling.heads == 1 && tiling.rows >= kMinWideRows &&
           tiling.cells <= kMaskBlock),
      tiles(count_tiles(problem, tiling)),
      block_cells(round_up(tiling.cells, kMaskBlock)) {
  const uint32_t row_count = wide ? round_up(tiling.rows, kWideRows) : tiling.heads * tiling.rows;
  const uint32_t key_bytes = padded_size(problem.keys.shape[0]) * sizeof(float);
  const uint32_t value_bytes = padded_size(problem.values.shape[0]) * sizeof(float);
  statistics_floats = padded_size(row_count);

  Allocator workspace;
  // The host plans for the DSP, whose pointers are smaller: never the reverse.
  rows = workspace.take(row_count * sizeof(kernels::QueryRow));
  statistics = workspace.take(4 * statistics_floats * sizeof(float));
  queries = workspace.take(row_count * key_bytes);
  weights = workspace.take(kernels::kRowsAtOnce * block_cells * sizeof(uint16_t));
  workspace_bytes = workspace.take(0);

  const uint32_t stride = problem.widest_staged_stride(tiling.heads);
  slot_bytes = target.is_npu() ? tiling.cells * stride + kSlotSlack : 0;
  uint32_t decoded_bytes = (wide ? kMaskBlock : kernels::kDecodedCells) * std::max(key_bytes, value_bytes);
  // Room for either method, since the fuzzer runs the NPU's plans on the CPU's kernels.
  if (target.is_npu() && problem.has_packed_types()) {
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
  if (!within(tiling.rows, kMaxTileRows) || !within(tiling.heads, kMaxTileRows / tiling.rows) ||
      !within(tiling.cells, kMaxBlockCells) || !within(tiling.splits, target.threads) ||
      (tiling.heads > 1 && !may_share_tiles(problem, target))) {
    return kNeverFits;
  }
  const VectorLayout layout(problem, tiling, target);
  if (tiling.splits > 1 && layout.tiles > target.threads / tiling.splits) return kNeverFits;
  return {uint64_t{layout.scratch_bytes} * target.threads, uint64_t{layout.workspace_bytes} * target.threads};
}

VectorTiling solve_vector_tiling(const Problem& problem, const Target& target) {
  VectorTiling tiling{.rows = std::min(problem.head_rows, kMaxTileRows), .cells = kMaskBlock};
  if (target.is_npu()) tiling.cells = kMaxBlockCells;
  if (tiling.rows < kMinWideRows && may_share_tiles(problem, target)) {
    tiling.heads = std::min(problem.kv_heads, kMaxSharedRows / tiling.rows);
  }
  for (;;) {
    spread_over_threads(problem, target, tiling);
    const Footprint needs = vector_footprint(problem, tiling, target);
    const bool workspace_fits = needs.workspace_bytes <= target.workspace_bytes;
    if (workspace_fits && needs.scratch_bytes <= target.op_scratch_bytes()) return tiling;
    // Fewer rows come last where they can, because each tile of rows reads the cache again.
    const bool only_cells_help = tiling.heads == 1 && target.is_npu() && workspace_fits;
    if (tiling.cells > 2 * kMaskBlock || (only_cells_help && tiling.cells > (tiling.rows > 16 ? 32 : 1))) {
      tiling.cells /= 2;
    } else if (tiling.heads > 1) {
      tiling.heads = ceil_div(tiling.heads, 2U);
    } else if (tiling.rows > 1) {
      tiling.rows = tiling.rows > kWideRows ? round_down(tiling.rows - 1, kWideRows) : tiling.rows / 2;
    } else {
      return tiling;
    }
  }
}

}  // namespace hexatile::device::attention
