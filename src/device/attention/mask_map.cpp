#include "device/attention/mask_map.h"

#include <algorithm>
#include <bit>

#include "device/ops/rows.h"

namespace hexatile::device::attention {
namespace {

using kernels::kGroupCells;
using kernels::kSpanGroups;
using kernels::MaskSummary;

constexpr uint32_t kSpanCells = kSpanGroups * kGroupCells;

uint32_t low_bits(uint32_t count) { return static_cast<uint32_t>((uint64_t{1} << count) - 1); }

}  // namespace

MaskMap::MaskMap(const std::array<uint32_t, 4>& shape, std::byte* data)
    : data_(data),
      cells_(shape[0]),
      tokens_(shape[1]),
      heads_(shape[2]),
      sequences_(shape[3]),
      spans_(ceil_div(cells_, kSpanCells)),
      rows_(1 + ceil_div(tokens_, kTokens)) {}

uint32_t* MaskMap::end_word(uint32_t sequence) const {
  return reinterpret_cast<uint32_t*>(data_ +
                                     wrap(sequence, sequences_) * static_cast<uint32_t>(sequence_bytes()));
}

// An item is one span of one row of one sequence, not counting the rows for all tokens.
void MaskMap::summarise(Context& context, const View& mask, Interval items) const {
  const auto visit = [&](uint32_t item, auto body) {
    const uint32_t span = item % spans_;
    const uint32_t index = item / spans_ % (rows_ - 1);
    const uint32_t sequence = item / spans_ / (rows_ - 1);
    const uint32_t tokens = std::min(kTokens, tokens_ - index * kTokens);
    const uint32_t cells = std::min(kSpanCells, cells_ - span * kSpanCells);
    MaskSummary summary;
    if (heads_ == 0) summary = {low_bits(ceil_div(cells, kGroupCells)), ~low_bits(cells / kGroupCells)};
    for (uint32_t head = 0; head < heads_; ++head)
      summary |= body(mask.row(index * kTokens, head, sequence) + span * kSpanCells * sizeof(uint16_t),
                      tokens, cells);
    row(sequence, 1 + index)[span] = summary;
  };
  const auto prefetch = [&](const std::byte* values, uint32_t tokens, uint32_t cells) {
    // Few requests can be pending, so adjacent rows share one.
    const uint32_t bytes = cells * sizeof(uint16_t);
    const uint32_t run = bytes == mask.stride[1] ? tokens : 1;
    for (uint32_t token = 0; token < tokens; token += run)
      platform::prefetch(values + token * mask.stride[1], run * bytes);
    return MaskSummary{};
  };
  for (uint32_t item = items.begin, fetched = item; item < items.end; ++item) {
    for (; fetched < std::min(item + 2, items.end); ++fetched) visit(fetched, prefetch);
    visit(item, [&](const std::byte* values, uint32_t tokens, uint32_t cells) {
      return context.kernels().attention->tiles->summarise(values, mask.stride[1], tokens, cells);
    });
    if (item % 64 == 63) context.report_progress();
  }
}

// For a few tokens the last group is trimmed to the cell, so that llama.cpp's padding is not fetched.
uint32_t MaskMap::find_end(const View& mask, uint32_t sequence) const {
  const MaskSummary* spans = row(sequence, 0);
  uint32_t span = spans_ - 1;
  while (span != 0 && spans[span].visible == 0) --span;
  const uint32_t groups = span * kSpanGroups + std::bit_width(spans[span].visible);
  uint32_t end = std::min(groups * kGroupCells, cells_);
  const auto is_hidden = [&](uint32_t cell) {
    for (uint32_t token = 0; token < tokens_; ++token) {
      if (mask.row<uint16_t>(token, 0, sequence)[cell] != kernels::kHiddenHalf) return false;
    }
    return true;
  };
  while (heads_ == 1 && tokens_ <= kTokens && end != 0 && is_hidden(end - 1)) --end;
  return end;
}

void MaskMap::fill(Context& context, const View& mask) const {
  const uint32_t items = sequences_ * (rows_ - 1) * spans_;
  if (items == 1) {
    summarise(context, mask, {0, 1});
  } else {
    context.parallel(
        [&](Worker& worker) { summarise(context, mask, share_of(items, worker.index, context.threads())); });
  }
  for (uint32_t sequence = 0; sequence < sequences_; ++sequence) {
    MaskSummary* spans = row(sequence, 0);
    for (uint32_t span = 0; span < spans_; ++span) {
      MaskSummary all;
      for (uint32_t index = 1; index < rows_; ++index) all |= spans[index * spans_ + span];
      spans[span] = all;
    }
    *end_word(sequence) = find_end(mask, sequence);
  }
}

uint32_t MaskMap::end_of_cells(uint32_t sequence) const { return std::min(*end_word(sequence), cells_); }

uint32_t MaskMap::next_visible(uint32_t sequence, uint32_t group) const {
  const MaskSummary* spans = row(sequence, 0);
  const uint32_t groups = ceil_div(end_of_cells(sequence), kGroupCells);
  while (group < groups) {
    const uint32_t later = spans[group / kSpanGroups].visible >> group % kSpanGroups;
    if ((later & 1) != 0) return group;
    group += later != 0 ? std::countr_zero(later) : kSpanGroups - group % kSpanGroups;
  }
  return kNoGroup;
}

MaskSummary MaskMap::of_rows(uint32_t sequence, Interval rows, Interval groups) const {
  const uint32_t span = groups.begin / kSpanGroups;
  const uint32_t next = span + 1 < spans_ ? 1 : 0;
  const MaskSummary* spans = row(sequence, rows.begin) + span;
  MaskSummary low;
  MaskSummary high;
#pragma GCC unroll 1
  for (uint32_t index = rows.begin; index < rows.end; ++index, spans += spans_) {
    low |= spans[0];
    high |= spans[next];
  }
  const auto part = [&](uint32_t low_word, uint32_t high_word) {
    return static_cast<uint32_t>((uint64_t{high_word} << 32 | low_word) >> groups.begin % kSpanGroups) &
           low_bits(groups.size());
  };
  return {part(low.visible, high.visible), part(low.masked, high.masked), part(low.biased, high.biased)};
}

}  // namespace hexatile::device::attention
