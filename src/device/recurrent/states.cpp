#include "device/recurrent/states.h"

#include <algorithm>

#include "device/ops/indices.h"

namespace hexatile::device::recurrent {
namespace {

using wire::Recurrence;

constexpr uint32_t kMinSliceBytes = 32;

}  // namespace

const char* check_states(const Operands& operands, uint64_t values, uint32_t sequences) {
  const View& state = operands[Recurrence::kState];
  const View& rows = operands[Recurrence::kStateRows];
  const View& new_state = operands[Recurrence::kNewState];
  if (!state.is(Type::kF32) || !new_state.is(Type::kF32)) return "states must be F32 rows";
  if (rows && (!holds_indices(rows) || rows.shape[0] != sequences || rows.rows() != 1))
    return "the state rows must be one index for each sequence";
  if (state.shape[0] != values || state.rows() != state.shape[1] || (!rows && state.shape[1] != sequences) ||
      new_state.shape[0] != values || new_state.shape[1] != sequences || new_state.shape[3] != 1) {
    return "the states do not match the input";
  }
  return nullptr;
}

uint64_t States::scratch_bytes(const Operands& operands, const Target& target) {
  return uint64_t{kMinSliceBytes} * target.threads * operands[Recurrence::kNewState].shape[1];
}

States::States(Context& context, const Operands& operands, bool oldest_snapshot_first)
    : context_(context),
      state_(operands[Recurrence::kState]),
      rows_(operands[Recurrence::kStateRows]),
      new_state_(operands[Recurrence::kNewState]),
      oldest_snapshot_first_(oldest_snapshot_first) {
  const uint32_t sequences = new_state_.shape[1];
  bool must_move = false;
  for (uint32_t sequence = 0; sequence < sequences; ++sequence) {
    ok_ = !rows_ || checked_index(context, rows_, sequence, 0, 0, state_.shape[1]) != wire::kAbsent;
    if (!ok_) return;
    context.cache().before_dma_read(source(sequence), state_.bytes_per_row());
    must_move = must_move || is_overwritten(sequence);
  }
  context.cache().before_dma_write(new_state_.data, new_state_.extent());
  if (must_move) context.parallel([&](Worker& worker) { move_to_destinations(worker); });
  moved_ = must_move;
}

const std::byte* States::source(uint32_t sequence) const {
  if (moved_) return new_state_.row(sequence);
  if (!rows_) return state_.row(sequence);
  const uint32_t row = checked_index(context_, rows_, sequence, 0, 0, state_.shape[1]);
  return state_.row(row != wire::kAbsent ? row : 0);
}

// Whether another sequence writes this one's source. That happens when llama.cpp starts several from one
// cleared state, or reorders its cells.
bool States::is_overwritten(uint32_t sequence) const {
  const std::byte* row = source(sequence);
  if (row == new_state_.row(sequence) || !state_.overlaps(new_state_)) return false;
  for (uint32_t snapshot = 0; snapshot < new_state_.shape[2]; ++snapshot) {
    for (uint32_t other = 0; other < new_state_.shape[1]; ++other) {
      if (other != sequence && row == new_state_.row(other, snapshot)) return true;
    }
  }
  return false;
}

// Copies a slice of every source to the scratchpad, and only then to the destinations.
void States::move_to_destinations(Worker& worker) const {
  const uint32_t sequences = new_state_.shape[1];
  const uint32_t bytes = state_.bytes_per_row();
  const uint32_t room = context_.target().op_scratch_bytes() / context_.threads() / sequences;
  const uint32_t slice =
      round_down(std::clamp(bytes / context_.threads(), kMinSliceBytes, room), kMinSliceBytes);
  std::byte* staged = context_.scratch(worker.index * sequences * slice);
  for (uint64_t offset = worker.index * slice; offset < bytes; offset += context_.threads() * slice) {
    const auto length = static_cast<uint32_t>(std::min<uint64_t>(slice, bytes - offset));
    for (const bool reads : {true, false}) {
      for (uint32_t sequence = 0; sequence < sequences; ++sequence) {
        if (source(sequence) == new_state_.row(sequence)) continue;
        std::byte* slot = staged + sequence * slice;
        worker.dma.push(reads ? platform::Transfer{slot, source(sequence) + offset, length}
                              : platform::Transfer{new_state_.row(sequence) + offset, slot, length});
        (reads ? worker.counters.dma_read_bytes : worker.counters.dma_written_bytes) += length;
      }
      worker.dma.drain();
    }
    context_.report_progress();
  }
}

}  // namespace hexatile::device::recurrent
