#include "device/attention/schedule.h"

#include <algorithm>
#include <bit>

namespace hexatile::device::attention {

using kernels::kGroupCells;

// It starts in the last round of a chunk 0 that does not exist.
Schedule::Schedule(const Problem& problem, const MatrixTiling& tiling, const MaskMap& map, uint32_t thread,
                   uint32_t threads)
    : caches_{&problem.values, &problem.keys},
      fetched_bytes_{tiling.fetched_heads * problem.values.bytes_per_row(),
                     tiling.fetched_heads * problem.keys.bytes_per_row()},
      map_(map),
      tiling_(tiling),
      sequences_(problem.sequences),
      row_tiles_(ceil_div(problem.head_rows, kernels::kTileRows)),
      kv_heads_(problem.kv_heads),
      thread_(thread),
      threads_(threads),
      rounds_(count_rounds(tiling, threads)),
      round_groups_(ceil_div(uint32_t{tiling.groups}, rounds_)),
      step_{0, rounds_ - 1} {
  for (uint32_t bit = 0; bit < kernels::kSpanGroups; bit += threads) every_thread_ |= 1U << bit;
  find_next_chunk(0);
}

const Pass* Schedule::open_pass(const Pass* last) {
  Pass& pass = passes_[pass_count_++ % passes_.size()];
  pass.sequence = last != nullptr ? last->sequence : 0;
  pass.row_tile = last != nullptr ? last->row_tile : 0;
  pass.head = last != nullptr ? last->head + tiling_.heads : 0;
  if (pass.head == kv_heads_) pass.head = 0, pass.row_tile += tiling_.row_tiles;
  if (pass.row_tile >= row_tiles_) pass.row_tile = 0, ++pass.sequence;
  if (pass.sequence == sequences_) return nullptr;

  const uint32_t fetched = tiling_.fetched_heads;
  const uint32_t first_head = std::min(round_down(pass.head, fetched), kv_heads_ - fetched);
  pass.skipped_heads = pass.head - first_head;
  for (uint32_t i = 0; i < caches_.size(); ++i)
    pass.cells[i] = caches_[i]->row(0, first_head, pass.sequence / (sequences_ / caches_[i]->shape[3]));
  pass.end_of_cells = map_.end_of_cells(pass.sequence);
  next_group_ = map_.next_visible(pass.sequence, 0);
  return &pass;
}

void Schedule::find_next_chunk(uint32_t index) {
  const Pass* pass = chunk(index).pass;
  const bool opens_pass = next_group_ == MaskMap::kNoGroup;
  if (opens_pass && (pass != nullptr || index == 0)) pass = open_pass(pass);
  Chunk& found =
      chunks_[(index + 1) % chunks_.size()] = {.pass = pass, .opens_pass = opens_pass, .closes_pass = true};
  // Rows that see nothing still have a chunk, for their zeros.
  if (next_group_ == MaskMap::kNoGroup) return;
  found.first = next_group_;
  const uint32_t end = std::min(found.first + tiling_.groups, ceil_div(pass->end_of_cells, kGroupCells));
  next_group_ = map_.next_visible(pass->sequence, end);
  found.closes_pass = next_group_ == MaskMap::kNoGroup;
  const kernels::MaskSummary summary = map_.of_all_tokens(pass->sequence, {found.first, end});
  found.visible = summary.visible;
  found.masked = summary.masked;
  // Groups are dealt from the last thread down, since tiles are dealt from the first up. Values start
  // halfway, so that a thread seldom has both in one phase.
  const auto own = [&](uint32_t position) {
    return summary.visible & static_cast<uint32_t>(uint64_t{every_thread_} << (threads_ - 1 - position));
  };
  const uint32_t position = (thread_ + found.first) % threads_;
  own_keys_ = own(position);
  own_values_ = own(position < threads_ / 2 ? position + (threads_ + 1) / 2 : position - threads_ / 2);
}

// A chunk's keys are packed during the chunk before it, a phase late, and its values two phases later still.
// That is when the buffers are free.
void Schedule::advance() {
  const uint32_t count = (step_.round + 1) * round_groups_;
  const uint32_t later = count < kernels::kSpanGroups ? UINT32_MAX << count : 0;
  keys_ = {step_.chunk + 1, own_keys_ & ~later};
  values_[++phase_ % values_.size()] = {step_.chunk + 1, own_values_ & ~later};
  own_keys_ &= later;
  own_values_ &= later;
  step_ = after(step_);
  if (step_.round == 0) find_next_chunk(step_.chunk);
  steps_ = steps_ << 1 | (chunk(step_.chunk).pass != nullptr ? 1 : 0);
}

Block Schedule::block(bool of_keys, const Chunk& chunk, uint32_t group) const {
  const uint32_t first = (chunk.first + group) * kGroupCells;
  const uint32_t bytes = fetched_bytes_[of_keys];
  const uint32_t stride = caches_[of_keys]->stride[1];
  // Whole cells stay end to end, which makes one long row for DMA.
  return {chunk.pass->cells[of_keys] + first * stride, bytes,
          std::min(kGroupCells, chunk.pass->end_of_cells - first), stride,
          bytes == stride ? bytes : round_up(bytes, kVectorBytes)};
}

bool CellCursor::next(Block& block) {
  while (keys_left_.groups == 0 && values_left_.groups == 0) {
    schedule_.advance();
    if (!schedule_.had_step(2)) return false;
    keys_left_ = schedule_.keys();
    values_left_ = schedule_.values();
  }
  Schedule::Share& left = keys_left_.groups != 0 ? keys_left_ : values_left_;
  block = schedule_.block(keys_left_.groups != 0, schedule_.chunk(left.chunk), std::countr_zero(left.groups));
  left.groups &= left.groups - 1;
  return true;
}

}  // namespace hexatile::device::attention
