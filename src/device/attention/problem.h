#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "device/op.h"
#include "device/pipeline.h"
#include "kernels/attention.h"

namespace hexatile::device::attention {

// Kernels may load a vector from anywhere in a staged block, so a slot is this much longer than its block.
inline constexpr uint32_t kSlotPadding = 2 * kVectorBytes;

// Some rows of some KV heads. The rows of a KV head are its query heads, token by token.
struct RowRange {
  uint32_t sequence;
  Interval heads;
  Interval rows;
};

// The operands of an attention that has passed the op's check, with the sizes derived from them.
class Problem {
 public:
  explicit Problem(const Operands& operands);

  kernels::HeadShape shape() const;
  bool rotates() const { return params_.query_rotation != 0 || params_.out_rotation != 0; }
  // Whether the NPU can read both caches without going through floats.
  bool has_packed_types() const;
  // Whether a cell's heads are adjacent in memory, so that one DMA transfer can fetch several.
  bool has_adjacent_heads() const;
  // Bytes between cells in a slot of the DMA ring.
  uint32_t widest_staged_stride(uint32_t heads) const {
    return std::max(staged_stride(keys, heads), staged_stride(values, heads));
  }

  // Of the part of the mask that is read.
  std::array<uint32_t, 4> mask_shape() const {
    return {cells, tokens, std::min(mask.shape[2], query.shape[2]), std::clamp(mask.shape[3], 1U, sequences)};
  }
  // A query head's QueryRow::slope and QueryRow::sink.
  float slope_of(uint32_t head) const { return wire::alibi_slope(params_.alibi, head) * kernels::kLog2E; }
  float sink_of(uint32_t head) const {
    const float sink = sinks ? sinks.row<float>(0)[head] * kernels::kLog2E : kernels::kNoScore;
    return sink > kernels::kNoScore ? sink : kernels::kNoScore;
  }

  // Up to `heads` heads from `head` on, and likewise rows.
  RowRange range(uint32_t sequence, uint32_t head, uint32_t heads, uint32_t row, uint32_t rows) const {
    return {sequence, {head, std::min(head + heads, kv_heads)}, {row, std::min(row + rows, head_rows)}};
  }
  // Describes those rows of a KV head, and returns the end of what it wrote.
  kernels::QueryRow* describe(uint32_t sequence, uint32_t kv_head, Interval rows,
                              kernels::QueryRow* next) const;
  void prefetch_queries(std::span<const kernels::QueryRow> rows) const;
  // The union of these rows' summaries for one span of the mask.
  kernels::MaskSummary summarise(const kernels::AttentionKernels& kernels,
                                 std::span<const kernels::QueryRow> rows, uint32_t span) const;

  // For each of `runs` runs of cells, calls consume(i, CacheBlock) with its keys at an even i, then with
  // its values at the next. cells_of(i) gives the run.
  template <class CellsOf, class Consume>
  void stream_cells(Context& context, Worker& worker, const Ring& ring, const RowRange& range, uint32_t runs,
                    CellsOf cells_of, Consume consume) const {
    const uint32_t heads = range.heads.size();
    stream(
        context, worker, ring, 2 * runs,
        [&](uint32_t i) {
          const View& cache = i % 2 == 0 ? keys : values;
          const Interval run = cells_of(i);
          return Block{cache.row(run.begin, range.heads.begin, range.sequence / (sequences / cache.shape[3])),
                       heads * cache.bytes_per_row(), run.size(), cache.stride[1],
                       staged_stride(cache, heads)};
        },
        [&](uint32_t i, const Staged& staged) {
          const View& cache = i % 2 == 0 ? keys : values;
          const Interval run = cells_of(i);
          consume(i, kernels::CacheBlock{staged.data, staged.stride, cache.stride[2], run.begin, run.size(),
                                         cache.type});
        });
  }

  const View& out;
  const View& query;
  const View& keys;
  const View& values;
  const View& mask;
  const View& sinks;
  uint32_t tokens;
  uint32_t sequences;
  uint32_t cells;
  uint32_t kv_heads;
  uint32_t group;  // query heads of each KV head
  uint32_t head_rows;

 private:
  static uint32_t staged_stride(const View& cache, uint32_t heads) {
    return round_up(heads * cache.bytes_per_row(), kVectorBytes);
  }

  wire::Attention params_;
};

}  // namespace hexatile::device::attention
