#include "device/attention/vector.h"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/rows.h"

namespace hexatile::device::attention {
namespace {

using kernels::kMaskBlock;
using kernels::kMaskSpan;
using kernels::MaskSummary;
using kernels::QueryRow;
using kernels::QueryTile;

// The state that all threads share.
struct Job {
  Context& context;
  const Problem& problem;
  const VectorTiling& tiling;
  const VectorLayout layout;
  const kernels::AttentionKernels& kernels;

  // Late tokens see the most cells, so they go first.
  RowRange range_of(uint32_t tile) const {
    const uint32_t row_tiles = ceil_div(problem.head_rows, tiling.rows);
    const uint32_t head_tiles = ceil_div(problem.kv_heads, tiling.heads);
    const uint32_t row = (row_tiles - 1 - tile % row_tiles) * tiling.rows;
    const uint32_t head = tile / row_tiles % head_tiles * tiling.heads;
    return problem.range(tile / row_tiles / head_tiles, head, tiling.heads, row, tiling.rows);
  }

  template <class T>
  T* workspace(uint32_t thread, uint32_t offset) const {
    return context.workspace<T>(thread * layout.workspace_bytes + offset);
  }
  template <class T>
  T* scratch(uint32_t thread, uint32_t offset) const {
    return context.scratch<T>(thread * layout.scratch_bytes + offset);
  }

  QueryTile tile_in(uint32_t thread, const RowRange& range) const {
    auto* statistics = workspace<float>(thread, layout.statistics);
    return {.shape = problem.shape(),
            .heads = range.heads.size(),
            .head_rows = range.rows.size(),
            .padded_rows = layout.statistics_floats,
            .block_cells = layout.block_cells,
            .key_type = problem.keys.type,
            .to_floats = context.kernels().rows->to_floats,
            .row = workspace<QueryRow>(thread, layout.rows),
            .maxima = statistics,
            .sums = statistics + layout.statistics_floats,
            .factors = statistics + 2 * layout.statistics_floats,
            .row_temp = statistics + 3 * layout.statistics_floats,
            .queries = workspace<float>(thread, layout.queries),
            .weights = workspace<uint16_t>(thread, layout.weights),
            .outputs = scratch<float>(thread, layout.outputs),
            .scores = scratch<float>(thread, layout.scores),
            .decoded = scratch<float>(thread, layout.decoded),
            .allows_halves = context.precision() != Precision::kHigh};
  }

  const kernels::AttentionMethod& method() const {
    if (layout.wide) return *kernels.wide;
    return kernels.packed != nullptr && layout.packed ? *kernels.packed : *kernels.narrow;
  }
};

// One thread's work on the visible cells of one tile.
class TileTask {
 public:
  TileTask(const Job& job, Worker& worker, uint32_t tile)
      : job_(job),
        problem_(job.problem),
        worker_(worker),
        range_(job.range_of(tile)),
        tile_(job.tile_in(worker.index, range_)) {}

  const QueryTile& tile() const { return tile_; }

  void run(uint32_t split) {
    start(split == 0);
    const uint32_t spans = ceil_div(problem_.cells, kMaskSpan);
    Interval share{0, UINT32_MAX};  // of the visible blocks
    if (job_.tiling.splits > 1) {
      uint32_t visible = 0;
      for (uint32_t span = 0; span < spans; ++span) visible += std::popcount(summarise(span).visible);
      share = share_of(visible, split, job_.tiling.splits);
    }
    for (uint32_t span = 0, rank = 0; span < spans && rank < share.end; ++span) {
      const MaskSummary summary = summarise(span);
      for (uint32_t left = summary.visible; left != 0; left &= left - 1, ++rank) {
        const int block = std::countr_zero(left);
        if (rank >= share.begin && rank < share.end) {
          add_block(span * kMaskSpan + block * kMaskBlock, (summary.masked >> block & 1) != 0);
        }
      }
    }
    attend();
  }

 private:
  struct CellRun {
    Interval cells;
    bool masked;
  };

  void start(bool with_sinks) {
    auto* next = job_.workspace<QueryRow>(worker_.index, job_.layout.rows);
    for (uint32_t head = range_.heads.begin; head < range_.heads.end; ++head) {
      next = problem_.describe(range_.sequence, head, range_.rows, next);
    }
    job_.kernels.start(tile_, with_sinks && problem_.sinks);
    const bool shared_mask = problem_.mask.shape[2] == 1;
    mask_rows_ = shared_mask ? tile_.head_rows : tile_.rows();
    job_.method().prepare(tile_);
  }

  MaskSummary summarise(uint32_t span) const {
    job_.context.report_progress();
    return problem_.summarise(job_.kernels, {tile_.row, mask_rows_}, span);
  }

  // Drops the cells at both ends that no row sees.
  Interval trim(Interval cells) const {
    Interval seen{cells.end, cells.begin};
    for (uint32_t row = 0; row < mask_rows_; ++row) {
      const uint16_t* mask = tile_.row[row].mask;
      if (row != 0 && mask == tile_.row[row - 1].mask) continue;
      uint32_t begin = cells.begin;
      while (begin < seen.begin && mask[begin] == kernels::kHiddenHalf) ++begin;
      uint32_t end = cells.end;
      while (end > seen.end && mask[end - 1] == kernels::kHiddenHalf) --end;
      seen = {begin, end};
    }
    return seen;
  }

  void add_block(uint32_t first, bool masked) {
    Interval cells{first, std::min(first + kMaskBlock, problem_.cells)};
    if (masked) cells = trim(cells);
    while (cells.begin < cells.end) {
      CellRun* last = count_ != 0 ? &runs_[count_ - 1] : nullptr;
      if (last == nullptr || last->cells.end != cells.begin ||
          last->cells.size() + cells.size() > job_.tiling.cells) {
        if (count_ == runs_.size()) attend();
        last = &runs_[count_++];
        *last = {{cells.begin, cells.begin}, false};
      }
      cells.begin = last->cells.end = std::min(cells.end, last->cells.begin + job_.tiling.cells);
      last->masked |= masked;
    }
  }

  // Streams the collected runs, each as its keys and then its values.
  void attend() {
    const kernels::AttentionMethod& method = job_.method();
    const Ring ring{job_.scratch<std::byte>(worker_.index, job_.layout.ring), job_.layout.slot_bytes};
    problem_.stream_cells(
        job_.context, worker_, ring, range_, count_, [&](uint32_t i) { return runs_[i / 2].cells; },
        [&](uint32_t i, kernels::CacheBlock block) {
          block.masked = runs_[i / 2].masked;
          (i % 2 == 0 ? method.compute_weights : method.accumulate)(tile_, block);
        });
    count_ = 0;
  }

  const Job& job_;
  const Problem& problem_;
  Worker& worker_;
  const RowRange range_;
  const QueryTile tile_;
  uint32_t mask_rows_ = 0;  // the tile's first rows, which include every distinct row of the mask
  std::array<CellRun, 64> runs_;
  uint32_t count_ = 0;
};

void attend_by_tiles(const Job& job) {
  uint32_t next = 0;
  job.context.parallel([&](Worker& worker) {
    for (uint32_t tile = 0; (tile = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < job.layout.tiles;) {
      TileTask task(job, worker, tile);
      task.run(0);
      job.kernels.finish(task.tile(), {0, task.tile().rows()});
    }
  });
}

// Each thread has one share of one tile's cells. The shares are merged in a fixed order.
void attend_by_splits(const Job& job) {
  const uint32_t splits = job.tiling.splits;
  job.context.parallel([&](Worker& worker) {
    if (worker.index < job.layout.tiles * splits)
      TileTask(job, worker, worker.index / splits).run(worker.index % splits);
  });
  job.context.parallel([&](Worker& worker) {
    if (worker.index >= job.layout.tiles * splits) return;
    const RowRange range = job.range_of(worker.index / splits);
    const uint32_t leader = round_down(worker.index, splits);
    const QueryTile tile = job.tile_in(leader, range);
    const Interval rows = share_of(tile.rows(), worker.index - leader, splits);
    for (uint32_t split = 1; split < splits; ++split) {
      const QueryTile other = job.tile_in(leader + split, range);
      for (uint32_t row = rows.begin; row < rows.end; ++row) job.kernels.merge(tile, other, row);
    }
    job.kernels.finish(tile, rows);
  });
}

}  // namespace

void attend_on_vectors(Context& context, const Problem& problem, const VectorTiling& tiling) {
  const Job job{context, problem, tiling, {problem, tiling, context.target()}, *context.kernels().attention};
  (tiling.splits > 1 ? attend_by_splits : attend_by_tiles)(job);
  ++context.counters().vector_attentions;
}

}  // namespace hexatile::device::attention
