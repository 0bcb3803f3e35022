#include "device/chain.h"

#include <algorithm>

#include "device/ops/indices.h"

namespace hexatile::device {
namespace {

using wire::Indexed;

// So that the sizes of a frame stay far inside 32 bits.
constexpr uint32_t kMaxRowBytes = 4 * kMiB;

uint32_t token_extent(View view) {
  view.shape[2] = 1;
  return view.extent();
}

bool has_packed_tokens(const View& view) {
  return view.shape[1] == 1 || view.stride[1] == view.bytes_per_row();
}

}  // namespace

View by_tokens(const View& matrix) {
  View view = matrix;
  view.shape = {matrix.shape[0], 1, matrix.shape[1], 1};
  view.stride[2] = matrix.stride[1];
  return view;
}

uint32_t Chain::add_input(const View& view) { return add(view, false); }

uint32_t Chain::add_output(const View& view) {
  const uint32_t number = add(view, true);
  if (number != kNone && values_[number].place == Place::kFused && view.type == Type::kF32) {
    values_[number].place = Place::kLent;
    token_bytes_ -= values_[number].row_bytes;
  }
  return number;
}

uint32_t Chain::add(const View& view, bool is_output, const View* cells) {
  if (!view) return kNone;
  const bool is_fused = view.buffer == wire::kFusedBuffer;
  const bool repeats = view.shape[2] != tokens_ && cells == nullptr;
  const uint32_t extent = token_extent(view);
  const bool cut = is_cut(view);
  is_valid_ = is_valid_ && view.shape[3] == 1 && view.has_dense_rows() && !view.tiled() &&
              extent <= kMaxRowBytes && (!repeats || (view.shape[2] == 1 && !is_output && !is_fused)) &&
              (has_packed_tokens(view) || !(is_output || cut)) &&
              (!cut || columns_ % info(view.type).block_values == 0);

  // An input is the latest value in its place. An output is a new value, unless it only passes between steps.
  for (uint32_t number = count_; number-- != 0 && (is_fused || !is_output);) {
    const View& known = values_[number].view;
    if (known.buffer == view.buffer && known.offset == view.offset && known.type == view.type &&
        token_extent(known) == extent && known.shape[2] == view.shape[2] &&
        known.stride[2] == view.stride[2] && values_[number].is_cut == cut &&
        values_[number].cells == nullptr) {
      return number;
    }
  }
  is_valid_ = is_valid_ && count_ < values_.size() && (is_output || !is_fused) &&
              (cells == nullptr || view.in_dram());
  if (!is_valid_) return kNone;

  const Place place = is_fused                     ? Place::kFused
                      : repeats || !view.in_dram() ? Place::kDirect
                      : is_output                  ? Place::kStored
                                                   : Place::kLoaded;
  const uint32_t bytes = cut ? row_bytes(view.type, std::min(columns_, width_)) : extent;
  values_[count_] = {view, cells, bytes, token_bytes_, place, cut};
  if (place != Place::kDirect) token_bytes_ += bytes;
  if (!repeats) unplaced_token_bytes_ += bytes;
  return count_++;
}

// A step must see whole rows, unless its op works value by value. Its operands are cut alike, or are the same
// for all columns.
bool Chain::can_cut(const Step& step) const {
  const View& out = step.operands[0];
  const bool cuts_rows = out.shape[1] == 1;
  if (!is_cut(out) ||
      (cuts_rows ? rules_of(step.op).separable != Separable::kByValues : columns_ % out.shape[0] != 0))
    return false;
  return std::ranges::all_of(step.operands.views, [&](const View& view) {
    return !view || (is_cut(view) ? view.shape[0] == out.shape[0]
                                  : view.shape[1] == 1 && (!cuts_rows || view.shape[0] == 1));
  });
}

void Chain::add_steps(std::span<const Step> steps) {
  steps_ = steps;
  for (uint32_t index = 0; index < steps.size() && is_valid_; ++index) {
    const Operands& operands = steps[index].operands;
    auto& slots = slots_[index];
    slots.fill(kNone);
    if (steps[index].op == wire::Op::kSetRows) {
      const View& rows = operands[Indexed::kTable];
      is_valid_ = rows.shape[1] == tokens_ && rows.rows() == tokens_ &&
                  operands[Indexed::kIndices].buffer != wire::kFusedBuffer &&
                  (width_ == 0 || rows.shape[0] == width_);
      slots[Indexed::kTable] = add(by_tokens(rows), false);
      slots[Indexed::kOut] = add(by_tokens(operands[Indexed::kOut]), true, &operands[Indexed::kIndices]);
      continue;
    }
    const wire::Op op = steps[index].op;
    is_valid_ = rules_of(op).separable != Separable::kNo && (width_ == 0 || can_cut(steps[index])) &&
                (op != wire::Op::kRope || operands[wire::Rope::kAngles]) &&
                (op != wire::Op::kCopy || operands[0].shape == operands[1].shape);
    for (uint32_t slot = wire::kSlots; slot-- != 0;) slots[slot] = add(operands[slot], slot == 0);
  }
}

uint64_t Chain::dram_bytes() const {
  uint64_t bytes = 0;
  for (const Value& value : values()) {
    const uint32_t times = width_ != 0 && !value.is_cut ? ceil_div(width_, columns_) : 1;
    if (value.place >= Place::kLoaded) bytes += uint64_t{times} * token_extent(value.view);
  }
  return bytes;
}

uint32_t Chain::dram_values() const {
  return std::ranges::count_if(values(), [](const Value& value) { return value.place >= Place::kLoaded; });
}

void Chain::prepare_cache(CacheTracker& cache) const {
  for (const Value& value : values()) {
    if (value.place == Place::kLoaded) cache.before_dma_read(value.view.data, value.view.extent());
    if (value.place == Place::kStored) cache.before_dma_write(value.view.data, value.view.extent());
  }
  for (const Value& value : values()) {
    const View& cached = value.cells != nullptr ? *value.cells : value.view;
    if (!cached.in_dram() || (value.cells == nullptr && value.place != Place::kDirect)) continue;
    cache.read(cached.data, cached.extent());
    platform::prefetch(cached.data, cached.extent());
  }
}

uint32_t ChainFrame::column_bytes(const Chain::Value& value, uint32_t columns) const {
  return value.is_cut ? row_bytes(value.view.type, columns) : 0;
}

ChainFrame::Rows ChainFrame::rows(uint32_t number) const {
  const Chain::Value& value = chain_->values_[number];
  if (value.place == Chain::Place::kLent) return lent_;
  if (value.place != Chain::Place::kDirect)
    return {memory_ + round_down(value.offset * max_tokens_ + number * kVectorBytes, kVectorBytes),
            value.row_bytes};
  const bool is_indexed = tile_.indices != nullptr || value.view.shape[2] == 1;
  return {value.view.row(0, is_indexed ? 0 : tile_.tokens.begin) + column_bytes(value, tile_.columns.begin),
          value.view.stride[2]};
}

// Moves each run of tokens whose rows are evenly spaced with one descriptor.
void ChainFrame::transfer(uint32_t number, bool stores) {
  const Chain::Value& value = chain_->values_[number];
  const Rows staged = rows(number);
  const uint32_t bytes = value.is_cut ? column_bytes(value, tile_.columns.size()) : value.row_bytes;
  const uint32_t stride = value.view.stride[2];
  const auto offset_of = [&](uint32_t i) -> uint32_t {
    if (tile_.indices != nullptr)
      return stores ? tile_.indices[i].output_row * stride : tile_.indices[i].input;
    if (value.cells == nullptr) return (tile_.tokens.begin + i) * stride;
    const uint32_t cell =
        checked_index(context_, *value.cells, tile_.tokens.begin + i, 0, 0, value.view.shape[2]);
    return cell != wire::kAbsent ? cell * stride : cell;
  };
  const uint32_t count = tile_.tokens.size();
  for (uint32_t first = 0, end = 0; first < count; first = end) {
    const uint32_t offset = offset_of(first);
    end = tile_.indices == nullptr && value.cells == nullptr ? count : first + 1;
    if (offset == wire::kAbsent) continue;
    while (end < count && offset_of(end) == offset + (end - first) * stride) ++end;
    std::byte* far = value.view.data + offset + column_bytes(value, tile_.columns.begin);
    std::byte* near = staged.data + first * staged.stride;
    ticket_ =
        worker_.dma.push(stores ? platform::Transfer{far, near, bytes, end - first, stride, staged.stride}
                                : platform::Transfer{near, far, bytes, end - first, staged.stride, stride});
  }
  (stores ? worker_.counters.dma_written_bytes : worker_.counters.dma_read_bytes) += count * bytes;
}

void ChainFrame::load(const Chain& chain, const Tile& tile) {
  // Another chain may load where the last one's results still wait to be stored.
  if (chain_ != &chain) wait();
  chain_ = &chain;
  tile_ = tile;
  for (uint32_t number = 0; number < chain.count_; ++number) {
    if (chain.values_[number].place == Chain::Place::kLoaded) transfer(number, false);
  }
}

void ChainFrame::store() {
  for (uint32_t number = 0; number < chain_->count_; ++number) {
    if (chain_->values_[number].place == Chain::Place::kStored) transfer(number, true);
  }
}

void ChainFrame::run_steps() const {
  Operands operands{};
  for (uint32_t index = 0; index < chain_->steps_.size() && tile_.tokens.size() != 0; ++index) {
    const Step& step = chain_->steps_[index];
    const bool sets_rows = step.op == wire::Op::kSetRows;
    operands.params = step.operands.params;
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      View& view = operands.views[slot];
      const uint32_t number = chain_->slots_[index][slot];
      view.shape[0] = 0;
      if (number == Chain::kNone) continue;
      view = sets_rows ? by_tokens(step.operands[slot]) : step.operands[slot];
      const Chain::Value& value = chain_->values_[number];
      const Rows part = rows(number);
      view.data = part.data;
      view.stride[2] = part.stride;
      if (value.place != Chain::Place::kDirect) view.buffer = wire::kVtcmBuffer;
      if (view.shape[2] != 1 || sets_rows) view.shape[2] = tile_.tokens.size();
      if (!value.is_cut) continue;
      if (view.shape[1] == 1) {
        view.shape[0] = tile_.columns.size();
      } else {
        view.shape[1] = tile_.columns.size() / view.shape[0];
      }
    }
    rules_of(sets_rows ? wire::Op::kCopy : step.op).run(context_, operands);
  }
  context_.report_progress();
}

uint32_t tile_tokens_for(const Chain& chain, uint32_t unit, const Target& target) {
  const uint32_t wanted = std::min(48 * kKiB, target.scratch_bytes / 24 / target.threads);
  const uint32_t each = unit * chain.unplaced_token_bytes();
  return unit * std::clamp(wanted / std::max(each, 1U), 1U, 32U);
}

}  // namespace hexatile::device
