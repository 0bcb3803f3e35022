#include "device/ops/transpose.h"

#include "device/ops/rows.h"
#include "device/pipeline.h"
#include "kernels/recurrent.h"

// A tile is read in strips of whole vectors of rows, and written at once, so that both sides have long rows.
namespace hexatile::device {
namespace {

constexpr uint32_t kStripRows = 32;
constexpr uint32_t kTileStrips = 4;
constexpr uint32_t kTileRows = kTileStrips * kStripRows;
constexpr uint32_t kTileStride = kTileRows * sizeof(float);
constexpr uint32_t kStripSlots = 3;
// DMA is slower than the cache for shorter rows.
constexpr uint32_t kMinStagedLength = 64;
constexpr uint32_t kMaxStagedTaps = 64;

struct Tiling {
  uint32_t columns = 256;
  uint32_t strip_stride = 0;  // in VTCM; 0 if the tiles go through the cache

  uint32_t tile_bytes() const { return columns * kTileStride; }
  uint32_t thread_bytes() const {
    return strip_stride == 0 ? 0 : 2 * tile_bytes() + kStripSlots * kStripRows * strip_stride;
  }
};

uint32_t extra_columns(const Transpose& job) { return job.from.shape[0] - job.to.shape[1]; }

Tiling tiling_for(const Transpose& job, const Target& target) {
  if (!target.is_npu() || std::min(job.to.shape[0], job.to.shape[1]) < kMinStagedLength ||
      extra_columns(job) > kMaxStagedTaps || job.to.overlaps(job.from))
    return {};
  for (uint32_t columns = Tiling{}.columns; columns >= kMinStagedLength; columns /= 2) {
    const Tiling tiling{columns,
                        round_up<uint32_t>((columns + extra_columns(job)) * sizeof(float), kVectorBytes)};
    if (target.threads * tiling.thread_bytes() <= target.op_scratch_bytes()) return tiling;
  }
  return {};
}

class TileRunner {
 public:
  TileRunner(Context& context, const Transpose& job)
      : context_(context),
        job_(job),
        tiling_(tiling_for(job, context.target())),
        grid_{ceil_div(job.to.shape[0], kTileRows), ceil_div(job.to.shape[1], tiling_.columns),
              job.to.shape[2], job.to.shape[3]} {}

  bool is_staged() const { return tiling_.strip_stride != 0; }
  uint32_t tiles() const { return grid_[0] * grid_[1] * grid_[2] * grid_[3]; }

  void run_in_place(Interval tiles) const {
    for (uint32_t index = tiles.begin; index < tiles.end; ++index) {
      const kernels::Transposition tile = tile_at(index);
      const uint32_t bytes =
          (tile.rows - 1) * tile.from.stride + (tile.columns + extra_columns(job_)) * sizeof(float);
      if (context_.target().is_npu() && bytes <= 64 * kKiB) platform::prefetch(tile.from.data, bytes);
      context_.kernels().recurrent->transpose(tile);
      context_.report_progress();
    }
  }

  void run_staged(Worker& worker) const {
    const Interval mine = share_of(tiles(), worker.index, context_.threads());
    std::byte* memory = context_.scratch(worker.index * tiling_.thread_bytes());
    const Ring ring{memory + 2 * tiling_.tile_bytes(), kStripRows * tiling_.strip_stride, kStripSlots};
    std::array<DmaQueue::Ticket, 2> stored{};
    const auto strip_of = [](kernels::Transposition tile, uint32_t strip) {
      const uint32_t first = std::min(tile.rows, strip * kStripRows);
      tile.rows = std::min(kStripRows, tile.rows - first);
      tile.from.data += first * tile.from.stride;
      tile.taps.data += first * tile.taps.stride;
      return tile;
    };
    const auto describe = [&](uint32_t i) {
      const kernels::Transposition strip = strip_of(tile_at(mine.begin + i / kTileStrips), i % kTileStrips);
      return Block{strip.from.data, (strip.columns + extra_columns(job_)) * uint32_t{sizeof(float)},
                   strip.rows, strip.from.stride, tiling_.strip_stride};
    };
    stream(
        context_, worker, ring, mine.size() * kTileStrips, describe, [&](uint32_t i, const Staged& staged) {
          const uint32_t turn = i / kTileStrips;
          const kernels::Transposition tile = tile_at(mine.begin + turn);
          std::byte* results = memory + turn % 2 * tiling_.tile_bytes();
          if (turn >= 2) worker.dma.wait(stored[turn % 2]);
          kernels::Transposition strip = strip_of(tile, i % kTileStrips);
          strip.from = {const_cast<std::byte*>(staged.data), staged.stride};
          strip.to = {results + i % kTileStrips * kStripRows * sizeof(float), kTileStride};
          context_.kernels().recurrent->transpose(strip);
          if (i % kTileStrips != kTileStrips - 1) return;
          const uint32_t row_bytes = tile.rows * sizeof(float);
          stored[turn % 2] =
              worker.dma.push({tile.to.data, results, row_bytes, tile.columns, tile.to.stride, kTileStride});
          worker.counters.dma_written_bytes += row_bytes * tile.columns;
        });
    worker.dma.drain();
  }

 private:
  kernels::Transposition tile_at(uint32_t index) const {
    const RowIndex at = RowIndex::of(index / grid_[0], grid_);
    const uint32_t row = index % grid_[0] * kTileRows;
    const uint32_t column = at.i1 * tiling_.columns;
    return {.from = {job_.from.row(row, at.i2, at.i3) + column * sizeof(float), job_.from.stride[1]},
            .to = {job_.to.row(column, at.i2, at.i3) + row * sizeof(float), job_.to.stride[1]},
            .rows = std::min(kTileRows, job_.to.shape[0] - row),
            .columns = std::min(tiling_.columns, job_.to.shape[1] - column),
            .taps = {job_.taps.row(row), job_.taps.stride[1]},
            .tap_count = job_.taps.shape[0]};
  }

  Context& context_;
  const Transpose& job_;
  const Tiling tiling_;
  const std::array<uint32_t, 4> grid_;
};

}  // namespace

Footprint Transpose::footprint(const Target& target) const {
  return {target.threads * tiling_for(*this, target).thread_bytes()};
}

void Transpose::run(Context& context) const {
  const TileRunner runner(context, *this);
  if (runner.is_staged()) {
    context.cache().before_dma_read(from.data, from.extent());
    context.cache().before_dma_write(to.data, to.extent());
    return context.parallel([&](Worker& worker) { runner.run_staged(worker); });
  }
  // A tile costs about as much however few of its lanes are used.
  parallel_for(context, runner.tiles(), kTileRows * kStripRows,
               [&](Interval tiles) { runner.run_in_place(tiles); });
  context.cache().wrote(to.data, to.extent());
}

}  // namespace hexatile::device
