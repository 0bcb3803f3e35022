#pragma once

#include "device/context.h"
#include "device/op.h"

namespace hexatile::device::recurrent {

// Why the slots of wire::Recurrence do not hold states of this many values, or null.
const char* check_states(const Operands& operands, uint64_t values, uint32_t sequences);

// Where each sequence of a running command reads its state, and writes its snapshots. No sequence reads what
// another writes.
class States {
 public:
  // The least scratchpad that the constructor needs.
  static uint64_t scratch_bytes(const Operands& operands, const Target& target);

  // Checks the state rows, and readies the cache for DMA to and from the states.
  States(Context& context, const Operands& operands, bool oldest_snapshot_first);

  bool ok() const { return ok_; }
  const std::byte* source(uint32_t sequence) const;
  // For the state that leaves out the last `tokens_back` tokens.
  std::byte* destination(uint32_t sequence, uint32_t tokens_back) const {
    return new_state_.row(sequence,
                          oldest_snapshot_first_ ? new_state_.shape[2] - 1 - tokens_back : tokens_back);
  }

 private:
  bool is_overwritten(uint32_t sequence) const;
  void move_to_destinations(Worker& worker) const;

  Context& context_;
  const View& state_;
  const View& rows_;
  const View& new_state_;
  bool oldest_snapshot_first_;
  bool ok_ = true;
  bool moved_ = false;
};

}  // namespace hexatile::device::recurrent
