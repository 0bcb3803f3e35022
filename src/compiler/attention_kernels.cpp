// The attention kernels' rows of the table: their tilings and their costs.
#include <algorithm>
#include <tuple>

#include "compiler/kernels.h"
#include "device/attention/schedule.h"
#include "kernels/attention_tiles.h"

namespace hexatile::compiler {
namespace {

using device::Operands;
using device::Target;
using device::View;
using device::attention::MatrixTiling;
using device::attention::Problem;
using device::attention::Tiling;
using device::attention::VectorTiling;
using kernels::kGroupCells;
using kernels::kMaskBlock;
using kernels::kTileRows;
using kernels::kWideRows;

// It counts every cell, since the mask is not known until the command runs.
double vector_seconds(const Operands& operands, const Target& target, const Rates& rates) {
  // In HVX packets, from the compiled loops for a Q8_0 cache.
  constexpr double kDotPerValue = 20.0 / 1024;  // of a key or a value, for one query row
  constexpr double kSoftmaxPerScore = 5.0 / 64;
  const Problem problem(operands);
  const double cells = 1.0 * problem.sequences * problem.kv_heads * problem.cells;
  const double cell_values = problem.keys.shape[0] + problem.values.shape[0];
  const double packets = cells * problem.head_rows * (cell_values * kDotPerValue + kSoftmaxPerScore);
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

// It takes no more than `wanted_bytes` of the scratchpad, if it can.
VectorTiling solve_vector_tiling(const Problem& problem, const Target& target,
                                 uint64_t wanted_bytes = UINT64_MAX) {
  constexpr uint32_t kMaxSharedRows = 64;  // in a tile of several heads
  VectorTiling tiling{.rows = std::min(problem.head_rows, VectorTiling::kMaxRows),
                      .cells = target.is_npu() ? VectorTiling::kMaxCells : kMaskBlock};
  if (tiling.rows < device::attention::kMinWideRows && may_share_tiles(problem, target)) {
    tiling.heads = std::min(problem.kv_heads, kMaxSharedRows / tiling.rows);
  }
  for (;;) {
    spread_over_threads(problem, target, tiling);
    const device::Footprint needs = vector_footprint(problem, tiling, target);
    if (needs.fits(target) && (needs.scratch_bytes <= wanted_bytes || tiling.cells <= kernels::kDecodedCells))
      return tiling;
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

// What it costs DMA to fetch some heads of one cell, in bytes at its full rate.
double fetch_cost(const View& cache, uint32_t heads) {
  constexpr uint32_t kBurstBytes = 256;
  constexpr double kShortRowPenalty = 7;  // for each byte by which a row is shorter than two bursts
  const uint32_t bytes = heads * cache.bytes_per_row();
  if (bytes == cache.stride[1]) return bytes;
  const bool is_aligned = (bytes | cache.stride[1]) % kBurstBytes == 0;
  return std::max<double>(bytes + (is_aligned ? 0 : kBurstBytes),
                          (2.0 * kBurstBytes - bytes) * kShortRowPenalty);
}
double fetch_cost(const Problem& problem, uint32_t heads) {
  return fetch_cost(problem.keys, heads) + fetch_cost(problem.values, heads);
}

// The units overlap within each step of device/attention/schedule.h. Packets are those of the compiled loops.
double tiling_seconds(const Problem& problem, const MatrixTiling& tiling, const Target& target,
                      const Rates& rates) {
  constexpr double kTileMultiplies = 32 * 32 * 32;
  constexpr double kProductsPerReadOut = 1.4;
  constexpr double kProductsPerJob = 25;  // lost to its wait
  constexpr double kPacketsPerStep = 900;
  constexpr double kPacketsPerFetch = 400;
  constexpr double kSoftmaxPerPair = 6;  // of rows, and group of cells
  constexpr double kOutputsPerPair = 5;  // and tile of values
  const auto tiles = [](const View& cache) { return ceil_div(cache.shape[0], 32U); };
  const auto pack = [&](const View& cache) {
    return tiles(cache) * (cache.type == Type::kF16 ? 42.0 : 80.0);
  };

  const uint32_t groups = tiling.groups;
  const uint32_t rounds = count_rounds(tiling, target.threads);
  const double tasks = 1.0 * tiling.heads / tiling.stack * tiling.row_tiles / rounds;
  const double products = tiling.stack * groups * (tiles(problem.keys) + tiles(problem.values)) +
                          (groups + tiling.stack * tiles(problem.values)) * kProductsPerReadOut;
  const uint32_t pairs =
      round_up(std::min(problem.head_rows, kTileRows) * tiling.stack, kernels::kRowBatch) / 2;
  const double packing = 1.0 * ceil_div(groups, target.threads) *
                         (tiling.heads * (pack(problem.keys) + pack(problem.values)) + 2 * kPacketsPerFetch);
  const Work step{.bytes = fetch_cost(problem, tiling.fetched_heads) * groups * kGroupCells / rounds,
                  .multiplies = (tasks * products + kProductsPerJob) * kTileMultiplies,
                  .cycles = (kPacketsPerStep +
                             pairs * (round_up(groups, kernels::kTilesAtOnce) * kSoftmaxPerPair +
                                      tiles(problem.values) * kOutputsPerPair) +
                             packing / rounds) *
                            kCyclesPerPacket};
  const double passes = 1.0 * problem.sequences * problem.kv_heads / tiling.heads *
                        ceil_div(problem.head_rows, tiling.row_tiles * kTileRows);
  const double steps = passes * ceil_div(problem.cells, groups * kGroupCells) * rounds;
  // The units never overlap perfectly, and not at all in the first and last steps.
  const double serial = rates.seconds({.bytes = step.bytes}) +
                        rates.seconds({.multiplies = step.multiplies}) +
                        rates.seconds({.cycles = step.cycles});
  return steps * rates.seconds(step) + (0.05 * steps + 1) * serial;
}

// The fastest, but each MiB of VTCM must save a little time, since other values could stay there.
MatrixTiling solve_matrix_tiling(const Problem& problem, const Target& target, const Rates& rates) {
  constexpr double kWorthOfMib = 0.015;
  MatrixTiling best;
  double least = Rates::kUnlimited;
  const auto consider = [&](const MatrixTiling& tiling) {
    const double seconds = tiling_seconds(problem, tiling, target, rates);
    if (seconds >= least) return;
    const device::Footprint needs = matrix_footprint(problem, tiling, target);
    const double cost = seconds * (1 + kWorthOfMib * static_cast<double>(needs.scratch_bytes) / kMiB);
    if (needs.fits(target) && cost < least) std::tie(best, least) = std::pair(tiling, cost);
  };
  const uint32_t all_groups = ceil_div(problem.cells, kGroupCells);
  const uint32_t all_tiles = ceil_div(problem.head_rows, kTileRows);
  const auto consider_sizes = [&](MatrixTiling tiling) {
    const uint32_t most_tiles = MatrixTiling::kMaxRounds * target.threads * tiling.stack / tiling.heads;
    for (uint32_t limit = std::min(all_tiles, most_tiles); limit != 0; limit /= 2) {
      tiling.row_tiles = ceil_div(all_tiles, ceil_div(all_tiles, limit));
      for (const uint32_t groups : {32, 24, 16, 12, 8, 6, 4, 2, 1}) {
        // Chunks of equal size waste no memory, but few tiles leave packing as the main work, which needs
        // whole shares.
        tiling.groups = tiling.row_tiles > target.threads
                            ? std::min(groups, round_up(ceil_div(all_groups, ceil_div(all_groups, groups)),
                                                        kernels::kTilesAtOnce))
                            : std::min(groups, all_groups);
        consider(tiling);
      }
    }
  };
  const uint8_t most_heads =
      may_share_passes(problem) ? std::min(problem.kv_heads, MatrixTiling::kMaxHeads) : 1;
  for (uint8_t heads = 1; heads <= most_heads; ++heads) {
    if (problem.kv_heads % heads != 0) continue;
    uint8_t fetched = heads;
    for (uint32_t more = 2 * heads; more <= most_heads; more += heads) {
      if (fetch_cost(problem, more) < fetch_cost(problem, fetched)) fetched = more;
    }
    for (uint8_t stack = 1; stack <= heads && may_stack(problem, stack); ++stack) {
      if (heads % stack == 0) consider_sizes({heads, stack, fetched});
    }
  }
  return best;
}

wire::Tuning tune_vector(const Operands& operands, const Target& target, const Rates& /*rates*/) {
  return wire::Tuning::of(Tiling{solve_vector_tiling(Problem(operands), target)});
}

wire::Tuning tune_hmx(const Operands& operands, const Target& target, const Rates& rates) {
  const Problem problem(operands);
  const MatrixTiling tiling = solve_matrix_tiling(problem, target, rates);
  return wire::Tuning::of(Tiling{
      solve_vector_tiling(problem, target, matrix_footprint(problem, tiling, target).scratch_bytes), tiling});
}

// HMX is the faster even for one row, since HVX then only has to pack the cells. So it never costs more.
double hmx_seconds(const Operands& operands, const Target& target, const Rates& rates) {
  return std::min(tiling_seconds(Problem(operands), operands.tuning.as<Tiling>().matrix, target, rates),
                  vector_seconds(operands, target, rates));
}

bool hmx_accepts(const Operands& operands, const Target& target) {
  return target.hmx != 0 && Problem(operands).has_packed_types();
}

}  // namespace

constinit const KernelInfo kAttentionVector = {wire::Op::kAttention, wire::Kernel::kVector, "vector", nullptr,
                                               tune_vector,          vector_seconds};
constinit const KernelInfo kAttentionHmx = {wire::Op::kAttention, wire::Kernel::kHmx, "hmx",
                                            hmx_accepts,          tune_hmx,           hmx_seconds};

}  // namespace hexatile::compiler
