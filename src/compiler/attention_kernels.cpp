// The attention kernels' rows of the table: their tilings and their costs.
#include <algorithm>
#include <bit>

#include "compiler/kernels.h"
#include "device/attention/matrix.h"
#include "kernels/attention_tiles.h"

namespace hexatile::compiler {
namespace {

using device::Operands;
using device::Target;
using device::attention::MatrixTiling;
using device::attention::Problem;
using device::attention::Tiling;
using device::attention::VectorTiling;
using kernels::kMaskBlock;
using kernels::kWideRows;

// Costs in HVX packets, from the compiled loops for a Q8_0 cache.
constexpr double kDotPerValue = 20.0 / 1024;        // of a key or a value, for one query row
constexpr double kPackPerValue = 4 * kDotPerValue;  // into HMX's tiles, once for all rows
constexpr double kSoftmaxPerScore = 5.0 / 64;

// It counts every cell, since the mask is not known until the command runs.
template <wire::Kernel kKernel>
double attention_seconds(const Operands& operands, const Target& target, const Rates& rates) {
  const Problem problem(operands);
  const double cells = 1.0 * problem.sequences * problem.kv_heads * problem.cells;
  const double cell_values = problem.keys.shape[0] + problem.values.shape[0];
  const double per_value = kKernel == wire::Kernel::kHmx ? kPackPerValue : kDotPerValue * problem.head_rows;
  const double packets = cells * (cell_values * per_value + problem.head_rows * kSoftmaxPerScore);
  return rates.seconds({.bytes = cells * (problem.keys.bytes_per_row() + problem.values.bytes_per_row()),
                        .multiplies = cells * cell_values * problem.head_rows,
                        .cycles = packets * kCyclesPerPacket / target.threads});
}

// Reading all heads of a cell at once is cheapest. So threads divide a deep cache by cells, and only a
// shallow one by heads.
void spread_over_threads(const Problem& problem, const Target& target, VectorTiling& tiling) {
  constexpr uint32_t kMinSplitCells = 128;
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

VectorTiling solve_vector_tiling(const Problem& problem, const Target& target) {
  constexpr uint32_t kMaxSharedRows = 64;  // in a tile of several heads
  VectorTiling tiling{.rows = std::min(problem.head_rows, VectorTiling::kMaxRows),
                      .cells = target.is_npu() ? VectorTiling::kMaxCells : kMaskBlock};
  if (tiling.rows < device::attention::kMinWideRows && may_share_tiles(problem, target)) {
    tiling.heads = std::min(problem.kv_heads, kMaxSharedRows / tiling.rows);
  }
  for (;;) {
    spread_over_threads(problem, target, tiling);
    const device::Footprint needs = vector_footprint(problem, tiling, target);
    if (needs.fits(target)) return tiling;
    // Rows shrink last, because each tile of rows reads the cache again.
    const bool only_cells_help =
        tiling.heads == 1 && target.is_npu() && needs.workspace_bytes <= target.workspace_bytes;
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

MatrixTiling solve_matrix_tiling(const Problem& problem, const Target& target) {
  // With this many tiles each, threads lose little time waiting at the end of a chunk.
  constexpr uint32_t kTilesPerThread = 16;
  const auto fits = [&](const MatrixTiling& tiling) {
    return matrix_footprint(problem, tiling, target).fits(target);
  };
  MatrixTiling tiling{1,
                      std::min(ceil_div(problem.head_rows, kernels::kScoreRows), MatrixTiling::kMaxRowTiles),
                      std::min(std::bit_ceil(ceil_div(problem.cells, kMaskBlock)), MatrixTiling::kMaxBlocks)};
  // Each pass packs the cache again, and each chunk rescales the outputs: shrink whichever is larger.
  while (!fits(tiling)) {
    if (tiling.blocks == 1 && tiling.row_tiles == 1) return {};
    if (tiling.blocks > 1 && 2 * tiling.blocks > tiling.row_tiles) {
      tiling.blocks /= 2;
    } else {
      tiling.row_tiles = ceil_div(tiling.row_tiles, 2U);
    }
  }
  while (tiling.heads < problem.kv_heads &&
         tiling.heads * tiling.row_tiles < kTilesPerThread * target.threads) {
    const MatrixTiling wider{std::min(2 * tiling.heads, problem.kv_heads), tiling.row_tiles, tiling.blocks};
    if (!fits(wider)) break;
    tiling = wider;
  }
  return tiling;
}

wire::Tuning tune_vector(const Operands& operands, const Target& target, const Rates& /*rates*/) {
  return wire::Tuning::of(Tiling{solve_vector_tiling(Problem(operands), target)});
}

wire::Tuning tune_hmx(const Operands& operands, const Target& target, const Rates& /*rates*/) {
  const Problem problem(operands);
  return wire::Tuning::of(Tiling{solve_vector_tiling(problem, target), solve_matrix_tiling(problem, target)});
}

// Under 16 rows do not repay a pass's fixed costs. One token stays on HVX, which fetches only visible cells.
bool hmx_accepts(const Operands& operands, const Target& target) {
  const Problem problem(operands);
  return target.hmx != 0 && problem.has_packed_types() && problem.tokens > 1 && problem.head_rows >= 16;
}

}  // namespace

constinit const KernelInfo kAttentionVector = {wire::Op::kAttention,
                                               wire::Kernel::kVector,
                                               "vector",
                                               nullptr,
                                               tune_vector,
                                               attention_seconds<wire::Kernel::kVector>};
constinit const KernelInfo kAttentionHmx = {
    wire::Op::kAttention, wire::Kernel::kHmx, "hmx",
    hmx_accepts,          tune_hmx,           attention_seconds<wire::Kernel::kHmx>};

}  // namespace hexatile::compiler
