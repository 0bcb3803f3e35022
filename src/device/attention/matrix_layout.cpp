#include <algorithm>
#include <bit>

#include "device/attention/matrix.h"
#include "device/attention/schedule.h"

namespace hexatile::device::attention {
namespace {

using kernels::kGroupCells;
using kernels::kHalfTileBytes;
using kernels::kTileRows;

// Kernels write tiles in twos, each head by itself for F16 and all heads as one for quants.
kernels::CacheTiles tiles_of(const View& cache) {
  const uint32_t tiles = ceil_div(cache.shape[0], 32U);
  return {cache.type, cache.shape[0], tiles, cache.type == Type::kF16 ? round_up(tiles, 2U) : tiles};
}

// DMA repays its descriptors only for many rows, in runs that are long enough for its full rate.
bool is_worth_staging(const Problem& problem, const MatrixTiling& tiling, const View& rows,
                      uint32_t head_stride) {
  const uint32_t bytes = rows.bytes_per_row();
  return tiling.stack == 1 && problem.head_rows >= 4 * kTileRows && bytes % kVectorBytes == 0 &&
         (head_stride == bytes || problem.group == 1) && uint64_t{problem.group} * bytes >= 4 * kVectorBytes;
}

}  // namespace

MatrixLayout::MatrixLayout(const Problem& problem, const MatrixTiling& tiling, const Target& target)
    : shape{tiles_of(problem.keys), tiles_of(problem.values), tiling.stack},
      rounds(count_rounds(tiling, target.threads)),
      tables(problem.group >> std::min(std::countr_zero(problem.group), std::countr_zero(kTileRows))),
      stages_queries(is_worth_staging(problem, tiling, problem.query, problem.query.stride[2])),
      stages_outputs(is_worth_staging(problem, tiling, problem.out, problem.out.stride[1])) {
  const uint32_t row_tiles = ceil_div(problem.head_rows, kTileRows);
  tables = std::min(tables, row_tiles - 1);
  // HMX may still be reading a tile's queries while the next step's are packed.
  const bool has_one_pass =
      problem.sequences == 1 && tiling.heads == problem.kv_heads && tiling.row_tiles >= row_tiles;
  slots = std::min(problem.cells <= tiling.groups * kGroupCells ? 2 : UINT32_MAX,
                   has_one_pass ? rounds : rounds + 1);

  const kernels::HeadShape head = problem.shape();
  shape.query_rotation = head.query_rotation;
  shape.out_rotation = head.out_rotation;
  shape.narrows = head.out_type == Type::kBF16;
  shape.keys.tile_stride = shape.values.group_stride = kHalfTileBytes;
  shape.keys.group_stride = round_up(tiling.heads * shape.keys.head_tiles, 2U) * kHalfTileBytes;
  shape.values.tile_stride = tiling.groups * kHalfTileBytes;
  key_bytes = tiling.groups * shape.keys.group_stride;
  value_bytes = round_up(tiling.heads * shape.values.head_tiles, 2U) * shape.values.tile_stride;
  score_bytes = round_up(uint32_t{tiling.groups}, kernels::kTilesAtOnce) * kHalfTileBytes;
  product_bytes = tiling.stack * shape.values.tiles * kHalfTileBytes;
  query_bytes = tiling.stack * shape.keys.head_tiles * kHalfTileBytes;
  output_bytes = kTileRows * shape.values.tiles * kVectorBytes;
  ring_slot_bytes = kGroupCells * problem.widest_staged_stride(tiling.fetched_heads) + kSlotPadding;

  Allocator own;
  shifts = own.take(2 * kHalfTileBytes);
  scores = own.take(2 * score_bytes);
  products = own.take(2 * product_bytes);
  packed_queries = own.take(shape.query_rotation != 0 ? 2 * query_bytes : 0);
  raw_products = own.take(shape.out_rotation != 0 ? product_bytes : 0);
  queries = own.take(slots * query_bytes);
  outputs = own.take(slots * (output_bytes + kernels::kSoftmaxStateBytes));
  overflow_flag = own.take(kVectorBytes);
  factors = own.take(4 * kVectorBytes);
  const uint32_t key_row_bytes = round_up(tiling.heads * problem.keys.bytes_per_row(), kVectorBytes);
  temporary = own.take(std::max(
      kernels::partial_sum_bytes(tiling.groups),
      problem.keys.type != Type::kF16 ? kernels::transposed_bytes(key_row_bytes + kVectorBytes / 2) : 0));
  staged_queries = own.take(stages_queries ? kTileRows * problem.query.bytes_per_row() : 0);
  ring = own.take(kRingSlots * ring_slot_bytes);
  thread_bytes = own.take(0, kHalfTileBytes);

  Allocator scratch;
  constants = scratch.take(shape.constant_bytes());
  keys = scratch.take(key_buffers() * key_bytes);
  values = scratch.take(2 * value_bytes);
  threads = scratch.take(uint64_t{target.threads} * thread_bytes);
  Allocator workspace;
  mask_map = workspace.take(MaskMap(problem.mask_shape(), nullptr).bytes());
  row_tables = workspace.take((uint64_t{tables} + 1) * sizeof(TileRows));
  // Results are narrowed where they are staged.
  const bool can_store = problem.out.type == Type::kF32 || stages_outputs;
  footprint = can_store ? Footprint{scratch.used(), workspace.used()} : kNeverFits;
}

Footprint matrix_footprint(const Problem& problem, const MatrixTiling& tiling, const Target& target) {
  const auto divides = [](uint32_t part, uint32_t whole) {
    return part != 0 && whole != 0 && whole % part == 0;
  };
  const uint32_t most_heads =
      may_share_passes(problem) ? std::min(problem.kv_heads, MatrixTiling::kMaxHeads) : 1;
  const bool is_valid =
      target.is_npu() && problem.has_packed_types() && divides(tiling.heads, problem.kv_heads) &&
      divides(tiling.stack, tiling.heads) && may_stack(problem, tiling.stack) &&
      (tiling.fetched_heads == problem.kv_heads || divides(tiling.heads, tiling.fetched_heads)) &&
      tiling.fetched_heads <= most_heads && tiling.groups - 1U < kernels::kSpanGroups &&
      tiling.row_tiles - 1 < MatrixTiling::kMaxRounds * kMaxThreads &&
      count_rounds(tiling, target.threads) <= MatrixTiling::kMaxRounds;
  return is_valid ? MatrixLayout(problem, tiling, target).footprint : kNeverFits;
}

}  // namespace hexatile::device::attention
