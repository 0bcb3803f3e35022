#include <algorithm>
#include <bit>

#include "device/attention/matrix.h"
#include "kernels/attention_tiles.h"

namespace hexatile::device::attention {
namespace {

using kernels::kHalfTileBytes;

bool may_share_passes(const Problem& problem) {
  return problem.has_adjacent_heads() && problem.mask.shape[2] <= 1;
}

}  // namespace

MatrixLayout::MatrixLayout(const Problem& problem, const MatrixTiling& tiling, const Target& target)
    : key_tiles(ceil_div(problem.keys.shape[0], 32U)),
      value_tiles(ceil_div(problem.values.shape[0], 32U)),
      spans(ceil_div(problem.cells, kernels::kMaskSpan)),
      chunk_bytes(2 * tiling.blocks * (key_tiles + value_tiles) * kHalfTileBytes),
      tile_bytes((key_tiles + 2 * value_tiles) * kHalfTileBytes),
      product_bytes((value_tiles + 1 + 2 * tiling.blocks) * kHalfTileBytes) {
  Allocator attending;
  shifts = attending.take(kHalfTileBytes, kHalfTileBytes);
  products = attending.take(2 * product_bytes, kHalfTileBytes);
  const uint32_t stride = problem.widest_staged_stride(tiling.heads);
  slot_bytes = kernels::kDecodedCells * stride + kSlotPadding;
  Allocator packing;
  columns = packing.take(kernels::transposed_bytes(stride));
  ring = packing.take(2 * slot_bytes);
  thread_bytes = round_up(static_cast<uint32_t>(std::max(attending.used(), packing.used())), kHalfTileBytes);

  const uint64_t tile_count = tiling.heads * tiling.row_tiles;
  Allocator scratch;
  constants = scratch.take(kernels::constant_tiles(tiling.blocks) * kHalfTileBytes, kHalfTileBytes);
  chunks = scratch.take(tiling.heads * chunk_bytes, kHalfTileBytes);
  tiles = scratch.take(tile_count * tile_bytes, kHalfTileBytes);
  threads = scratch.take(uint64_t{target.threads} * thread_bytes, kHalfTileBytes);
  Allocator workspace;
  overflow_flags = workspace.take(target.threads * kVectorBytes);
  softmax_states = workspace.take(tile_count * sizeof(SoftmaxState));
  summaries = workspace.take(uint64_t{tiling.row_tiles} * spans * sizeof(kernels::MaskSummary));
  footprint = {scratch.used(), workspace.used()};
}

Footprint matrix_footprint(const Problem& problem, const MatrixTiling& tiling, const Target& target) {
  if (!target.is_npu() || !problem.has_packed_types() || tiling.heads == 0 ||
      tiling.heads > (may_share_passes(problem) ? MatrixTiling::kMaxHeads : 1) || tiling.row_tiles == 0 ||
      tiling.row_tiles > MatrixTiling::kMaxRowTiles || !std::has_single_bit(tiling.blocks) ||
      tiling.blocks > MatrixTiling::kMaxBlocks) {
    return kNeverFits;
  }
  return MatrixLayout(problem, tiling, target).footprint;
}

}  // namespace hexatile::device::attention
