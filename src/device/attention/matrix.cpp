#include "device/attention/matrix.h"

#include <algorithm>
#include <array>
#include <bit>

#include "device/hmx_queue.h"
#include "device/pipeline.h"
#include "kernels/attention_tiles.h"

namespace hexatile::device::attention {
namespace {

using kernels::kHalfTileBytes;
using kernels::kMaskBlock;
using kernels::kMaskSpan;
using kernels::kScoreRows;
using kernels::MaskSummary;
using kernels::QueryTile;
using kernels::ScoreTile;

// One pass over the cache, for some rows of some KV heads. Tile t is row tile t / heads of head t % heads.
class HmxPass {
 public:
  HmxPass(Context& context, const Problem& problem, const MatrixTiling& tiling, const MatrixLayout& layout,
          const RowRange& range)
      : context_(context),
        problem_(problem),
        layout_(layout),
        kernels_(*context.kernels().attention),
        tile_kernels_(*kernels_.tiles),
        shape_(problem.shape()),
        range_(range),
        blocks_(tiling.blocks),
        heads_(range.heads.size()),
        row_tiles_(ceil_div(range.rows.size(), kScoreRows)),
        tiles_(heads_ * row_tiles_) {}

  bool run() {
    context_.parallel([&](Worker& worker) { start(worker); });
    for (uint32_t first = 0; first < problem_.cells && !overflowed(); first += blocks_ * kMaskBlock) {
      uint32_t visible = 0;
      for (uint32_t row_tile = 0; row_tile < row_tiles_; ++row_tile)
        visible |= summary(row_tile, first).visible;
      if (visible == 0) continue;
      context_.parallel([&](Worker& worker) { pack(worker, first, visible); });
      tiles_left_ = static_cast<int32_t>(tiles_);
      context_.parallel([&](Worker& worker) { attend(worker, first); });
    }
    if (overflowed()) return false;
    context_.parallel([&](Worker& worker) {
      for (uint32_t tile = worker.index; tile < tiles_; tile += context_.threads()) {
        const QueryTile rows = rows_of(tile);
        kernels_.finish(rows, {0, rows.head_rows});
      }
    });
    return true;
  }

 private:
  struct Task {
    ScoreTile tile;
    HmxQueue::Ticket ticket;
  };

  std::byte* thread_scratch(const Worker& worker, uint32_t offset) const {
    return context_.scratch(layout_.threads + worker.index * layout_.thread_bytes + offset);
  }
  std::byte* overflow_flag(const Worker& worker) const {
    return context_.workspace(layout_.overflow_flags + worker.index * kVectorBytes);
  }
  bool overflowed() const {
    const auto* words = context_.workspace<const uint64_t>(layout_.overflow_flags);
    return std::any_of(words, words + context_.threads() * kVectorBytes / 8,
                       [](uint64_t word) { return word != 0; });
  }
  SoftmaxState& state(uint32_t tile) const {
    return context_.workspace<SoftmaxState>(layout_.softmax_states)[tile];
  }
  std::byte* queries(uint32_t tile) const {
    return context_.scratch(layout_.tiles + tile * layout_.tile_bytes);
  }
  MaskSummary* summaries(uint32_t row_tile) const {
    return context_.workspace<MaskSummary>(layout_.summaries) + row_tile * layout_.spans;
  }

  Interval row_range(uint32_t tile) const {
    const uint32_t first = range_.rows.begin + tile / heads_ * kScoreRows;
    return {first, std::min(first + kScoreRows, range_.rows.end)};
  }

  QueryTile rows_of(uint32_t tile) const {
    float* statistics = state(tile).statistics;
    return {.shape = shape_,
            .heads = 1,
            .head_rows = row_range(tile).size(),
            .padded_rows = kScoreRows,
            .row = state(tile).rows,
            .maxima = statistics,
            .sums = statistics + kScoreRows,
            .factors = statistics + 2 * kScoreRows,
            .row_temp = statistics + 3 * kScoreRows,
            .outputs = reinterpret_cast<float*>(queries(tile) + layout_.key_tiles * kHalfTileBytes)};
  }

  kernels::ChunkTiles chunk_of(uint32_t head) const {
    std::byte* keys = context_.scratch(layout_.chunks + head * layout_.chunk_bytes);
    return {keys,
            keys + 2 * blocks_ * layout_.key_tiles * kHalfTileBytes,
            context_.scratch(layout_.constants),
            layout_.key_tiles,
            layout_.value_tiles,
            blocks_};
  }

  // The mask's summary for the chunk that starts at cell `first`.
  MaskSummary summary(uint32_t row_tile, uint32_t first) const {
    const MaskSummary& span = summaries(row_tile)[first / kMaskSpan];
    const auto part = [&](uint32_t bits) {
      return bits >> (first % kMaskSpan / kMaskBlock) & UINT32_MAX >> (32 - blocks_);
    };
    return {part(span.visible), part(span.masked), part(span.biased)};
  }

  void describe(uint32_t tile) const {
    kernels::QueryRow* rows = state(tile).rows;
    kernels::QueryRow* end =
        problem_.describe(range_.sequence, range_.heads.begin + tile % heads_, row_range(tile), rows);
    std::fill(end, rows + kScoreRows, end[-1]);
    problem_.prefetch_queries({rows, end});
  }

  void summarise(uint32_t tile) const {
    MaskSummary* spans = summaries(tile / heads_);
    for (uint32_t span = 0; span < layout_.spans; ++span) {
      spans[span] = problem_.summarise(kernels_, state(tile).rows, span);
      context_.report_progress();
    }
    // The cells past the end must be hidden too.
    if (problem_.cells % kMaskBlock != 0)
      spans[layout_.spans - 1].masked |= 1U << problem_.cells % kMaskSpan / kMaskBlock;
  }

  void start(const Worker& worker) const {
    // A mask that all heads share was summarised in the first head's pass.
    const bool new_mask = range_.heads.begin == 0 || problem_.mask.shape[2] > 1;
    const Interval share = share_of(tiles_, worker.index, context_.threads());
    if (share.size() != 0) describe(share.begin);
    for (uint32_t tile = share.begin; tile < share.end; ++tile) {
      if (tile + 1 < share.end) describe(tile + 1);
      if (new_mask && tile % heads_ == 0) summarise(tile);
      const QueryTile rows = rows_of(tile);
      kernels_.start(rows, static_cast<bool>(problem_.sinks));
      tile_kernels_.pack_queries(rows, queries(tile), overflow_flag(worker));
    }
  }

  // Packs this thread's share of the visible groups of 32 cells, each as its keys and then its values.
  void pack(Worker& worker, uint32_t first, uint32_t visible) const {
    std::array<uint8_t, 64> groups{};
    uint32_t count = 0;
    for (uint32_t group = 0; group < 2 * blocks_; ++group) {
      if ((visible >> group / 2 & 1) != 0) groups[count++] = static_cast<uint8_t>(group);
    }
    const Interval share = share_of(count, worker.index, context_.threads());
    // A group past the end repeats the last cell.
    const auto cells_of = [&](uint32_t i) {
      const uint32_t begin =
          std::min(first + groups[share.begin + i / 2] * kernels::kDecodedCells, problem_.cells - 1);
      return Interval{begin, std::min(begin + kernels::kDecodedCells, problem_.cells)};
    };
    problem_.stream_cells(
        context_, worker, {thread_scratch(worker, layout_.ring), layout_.slot_bytes}, range_, share.size(),
        cells_of, [&](uint32_t i, kernels::CacheBlock block) {
          (i % 2 == 0 ? tile_kernels_.pack_keys : tile_kernels_.pack_values)(
              block,
              {chunk_of(0), heads_, layout_.chunk_bytes, i % 2 == 0 ? shape_.key_size : shape_.value_size,
               groups[share.begin + i / 2], thread_scratch(worker, layout_.columns), overflow_flag(worker)});
        });
  }

  // Takes the next tile that sees any of the chunk, and queues its scores on HMX. The last rows see the most
  // cells, so they go first.
  bool begin_task(const Worker& worker, uint32_t first, uint32_t buffer, Task& task) {
    for (int32_t taken = 0; (taken = __atomic_sub_fetch(&tiles_left_, 1, __ATOMIC_RELAXED)) >= 0;) {
      const auto tile = static_cast<uint32_t>(taken);
      const MaskSummary mask = summary(tile / heads_, first);
      if (mask.visible == 0) continue;
      std::byte* outputs = thread_scratch(worker, layout_.products + buffer * layout_.product_bytes);
      std::byte* scores = outputs + (layout_.value_tiles + 1) * kHalfTileBytes;
      task.tile = {
          rows_of(tile),  {chunk_of(tile % heads_), mask.visible, queries(tile), scores, outputs, nullptr},
          mask,           first,
          problem_.cells, overflow_flag(worker)};
      task.ticket = context_.hmx().push(tile_kernels_.multiply_keys, task.tile.products);
      return true;
    }
    return false;
  }

  void softmax(const Worker& worker, Task& task) const {
    HmxQueue& hmx = context_.hmx();
    hmx.wait(task.ticket);
    if (!tile_kernels_.softmax(task.tile, nullptr)) {
      task.tile.products.shifts =
          tile_kernels_.pack_shifts(task.tile, thread_scratch(worker, layout_.shifts));
      hmx.wait(hmx.push(tile_kernels_.multiply_keys, task.tile.products));
      tile_kernels_.softmax(task.tile, task.tile.rows.row_temp);
    }
    task.ticket = hmx.push(tile_kernels_.multiply_values, task.tile.products);
  }

  // While HVX runs the softmax of one tile, HMX multiplies the values of the previous tile and the keys of
  // the next. Those two share their scores' memory, which is safe because HMX takes its jobs in order.
  void attend(const Worker& worker, uint32_t first) {
    std::array<Task, 3> tasks;
    Task* before = nullptr;
    Task* current = begin_task(worker, first, 0, tasks[0]) ? tasks.data() : nullptr;
    for (uint32_t next = 1; current != nullptr || before != nullptr; ++next) {
      Task* after = current != nullptr && begin_task(worker, first, next % 2, tasks[next % 3])
                        ? &tasks[next % 3]
                        : nullptr;
      if (current != nullptr) softmax(worker, *current);
      if (before != nullptr) {
        context_.hmx().wait(before->ticket);
        tile_kernels_.accumulate(before->tile);
      }
      before = current;
      current = after;
      context_.report_progress();
    }
  }

  Context& context_;
  const Problem& problem_;
  const MatrixLayout& layout_;
  const kernels::AttentionKernels& kernels_;
  const kernels::AttentionTileKernels& tile_kernels_;
  const kernels::HeadShape shape_;
  const RowRange range_;
  const uint32_t blocks_;
  const uint32_t heads_;
  const uint32_t row_tiles_;
  const uint32_t tiles_;
  int32_t tiles_left_ = 0;
};

}  // namespace

bool attend_on_matrix_unit(Context& context, const Problem& problem, const MatrixTiling& tiling) {
  const MatrixLayout layout(problem, tiling, context.target());
  context.kernels().attention->tiles->fill_constants(context.scratch(layout.constants), tiling.blocks);
  __builtin_memset(context.workspace(layout.overflow_flags), 0, size_t{context.threads()} * kVectorBytes);
  const uint32_t pass_rows = tiling.row_tiles * kScoreRows;
  for (uint32_t sequence = 0; sequence < problem.sequences; ++sequence) {
    for (uint32_t row = 0; row < problem.head_rows; row += pass_rows) {
      for (uint32_t head = 0; head < problem.kv_heads; head += tiling.heads) {
        const RowRange range = problem.range(sequence, head, tiling.heads, row, pass_rows);
        if (!HmxPass(context, problem, tiling, layout, range).run()) return false;
      }
    }
  }
  ++context.counters().matrix_attentions;
  return true;
}

}  // namespace hexatile::device::attention
