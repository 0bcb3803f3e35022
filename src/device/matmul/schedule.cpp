#include "device/matmul/schedule.h"

#include "kernels/matmul.h"

namespace hexatile::device {
namespace {

class WeightCursor {
 public:
  WeightCursor(const Context& context, const Operands& operands, Stream& stream)
      : schedule_(context, operands), stream_(stream), slice_(schedule_.first_slice(stream.fetching_turn)) {}

  bool next(Block& block) {
    for (bool found = false; !found; schedule_.advance(slice_)) {
      schedule_.seek(slice_, stream_.thread());
      if (!slice_) {
        stream_.fetching_turn = slice_.thread;
        return false;
      }
      found = schedule_.is_tiled(slice_);
      if (found) block = schedule_.block(slice_);
    }
    return true;
  }

 private:
  Schedule schedule_;
  Stream& stream_;
  Slice slice_;
};

}  // namespace

uint32_t slice_inputs_for(Type type, uint32_t inputs, uint32_t bytes) {
  const uint32_t steps = ceil_div(inputs, tiles::kSliceInputs);
  const auto step_bytes = static_cast<uint32_t>(tiles::panel_bytes(type, tiles::kSliceInputs));
  if (uint64_t{steps} * step_bytes <= bytes) return steps * tiles::kSliceInputs;
  return ceil_div(steps, ceil_div(steps, bytes / step_bytes)) * tiles::kSliceInputs;
}

Schedule::Schedule(const Context& context, const Operands& operands)
    : series_(context, operands),
      shape_(series_.matmul().shape()),
      threads_(context.threads()),
      by_panels_(operands.kernel == wire::Kernel::kVector) {
  const MatmulTiling tiling = series_.matmul().tiling();
  chunk_tokens_ =
      by_panels_ ? std::min(tiling.vector.prepared_tokens, kernels::kMaxPanelTokens) : tiling.hmx.tokens;
  for (uint32_t i = 0; i < shape_.count; ++i)
    slice_inputs_[i] =
        by_panels_ ? slice_inputs_for(shape_.matrices[i].type, shape_.inputs, tiling.vector.slot_bytes)
                   : tiling.hmx.inputs;
}

TokenChunk Schedule::next(const TokenChunk& chunk) const {
  uint32_t member = chunk.member;
  uint32_t first = chunk.tokens.end;
  for (; member < series_.size() && first == series_.tokens(member); ++member) first = 0;
  if (member == series_.size()) return {member, {}, chunk.position + chunk.tokens.size()};
  uint32_t end = std::min(series_.tokens(member), first + chunk_tokens_);
  // Threads add to a weighted sum at the same time, so a token that chose an expert twice starts a new chunk.
  if (series_.matmul().expert_weights()) {
    const TokenIndex* indices = series_.indices(member);
    const auto is_repeat = [](const TokenIndex& a, const TokenIndex& b) {
      return a.output_row == b.output_row;
    };
    end =
        std::min<uint32_t>(end, std::adjacent_find(indices + first, indices + end, is_repeat) - indices + 1);
  }
  return {member, {first, end}, chunk.position + chunk.tokens.size()};
}

const std::byte* Schedule::panel(const Slice& slice) const {
  const std::array<uint32_t, 4> place = series_.place_of(slice.chunk.member);
  return series_.matmul().weights(slice.matrix).row(slice.first_row, place[0], place[1]);
}

Block Schedule::block(const Slice& slice) const {
  const auto bytes = [&](uint32_t inputs) {
    return static_cast<uint32_t>(tiles::panel_bytes(type(slice), inputs));
  };
  const uint32_t size = bytes(inputs(slice));
  return {.data = panel(slice) + bytes(slice.first_input),
          .row_bytes = size,
          .padding = bytes(round_up(inputs(slice), tiles::kTileInputs)) - size};
}

void Schedule::pack(const Slice& slice, std::byte* packed) const {
  tiles::pack_panel(type(slice), panel(slice) + row_bytes(type(slice), slice.first_input),
                    series_.matmul().weights(slice.matrix).stride[1], rows(slice), inputs(slice), packed);
}

void open_weight_stream(Context& context, const Operands& operands, Stream& stream) {
  stream.open<WeightCursor>(context, operands, stream);
}

}  // namespace hexatile::device
