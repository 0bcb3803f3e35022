#pragma once

#include <array>

#include "device/recurrent/states.h"
#include "kernels/recurrent.h"

// The outer loops of a recurrence. Each sequence's state is cut into independent parts, which the threads
// take in turn. A thread carries its part through the tokens, a span at a time. On the NPU, DMA fetches the
// next span and stores the last one while a kernel works on this one, and a part crosses from DRAM once and
// goes back once for each snapshot.
namespace hexatile::device::recurrent {

using kernels::FloatRows;

struct ScanShape {
  uint32_t sequences;
  uint32_t parts;  // of each sequence
  uint32_t tokens;
  uint32_t snapshots;
  uint32_t span_tokens;    // at most
  uint32_t single_tokens;  // the last tokens, which are each a span; at least snapshots - 1

  // What a thread holds in VTCM.
  uint32_t staged_inputs;
  uint32_t row_bytes;  // of the longest staged input
  uint32_t state_bytes;
  uint32_t constant_bytes = 0;
  uint32_t kernel_bytes = 0;

  uint64_t thread_bytes() const;
  // As many threads as have room and work, or 0.
  uint32_t threads(const Target& target) const;
  Footprint footprint(const Operands& operands, const Target& target) const;
};

// One part's operands, from its first token.
struct Part {
  static constexpr uint32_t kMaxInputs = 5;

  // Those after the staged ones are a scalar for each token, and are read in place.
  std::array<FloatRows, kMaxInputs> inputs;
  std::array<uint32_t, kMaxInputs> input_bytes;
  FloatRows out;  // with rows as long as the first input's, whose staged copy it replaces
  uint32_t state_offset;
  uint32_t state_bytes;
  const std::byte* constants = nullptr;
  uint32_t constant_bytes = 0;
};

// What a kernel works on. The pointers of `part` are those of this span, in VTCM on the NPU.
struct Span {
  Part part;
  float* state;
  std::byte* kernel_memory;  // aligned as an HMX tile
  uint32_t tokens;           // 0 where there are more snapshots than tokens
  bool is_first;
  bool is_single;
  bool is_last_long;  // only single tokens follow
};

class Scan {
 public:
  Scan(Context& context, const ScanShape& shape, const States& states, Worker& worker);

  // describe(sequence, part) gives a Part, and compute(Span) advances its state.
  template <class Describe, class Compute>
  void run(Describe describe, Compute compute) {
    const auto fetch_next = [&] {
      if (sequence_ >= shape_.sequences) return;
      if (is_new_part_) part_ = describe(sequence_, part_index_);
      fetch();
    };
    fetch_next();
    for (uint32_t slot = 0; finished_ != fetched_; slot = slot + 1 == kSlots ? 0 : slot + 1) {
      fetch_next();
      compute(await(slots_[slot]));
      store(slots_[slot]);
    }
    if (is_staged_) worker_.dma.drain();
  }

 private:
  friend ScanShape;
  static constexpr uint32_t kSlots = 3;  // one that is fetched, one that is computed and one that is stored

  struct Slot {
    Span span;
    FloatRows out;
    const std::byte* old_state;  // on the CPU, where to copy the state from first, or null
    std::byte* snapshot;         // or null
    bool is_last;
    DmaQueue::Ticket ticket;
  };

  void fetch();
  void stage(Slot& slot);
  void next_part(uint32_t count);
  const Span& await(Slot& slot);
  void store(Slot& slot);

  Context& context_;
  const ScanShape& shape_;
  const States& states_;
  Worker& worker_;
  const bool is_staged_;
  const uint32_t threads_;
  std::byte* const memory_;

  // The next span to fetch.
  uint32_t sequence_ = 0;
  uint32_t part_index_ = 0;
  Part part_;
  bool is_new_part_ = true;
  uint32_t token_ = 0;
  uint32_t singles_done_ = 0;
  std::byte* state_ = nullptr;
  uint32_t state_slot_ = 0;

  uint32_t fetched_ = 0;
  uint32_t finished_ = 0;
  std::array<Slot, kSlots> slots_;
};

// Calls body(Scan&, Worker&) on every thread that has work.
template <class Body>
void scan(Context& context, const Operands& operands, const ScanShape& shape, bool oldest_snapshot_first,
          Body body) {
  const View& out = operands[wire::Recurrence::kOut];
  for (uint32_t input = 0; input < shape.staged_inputs; ++input) {
    const View& view = operands[wire::Recurrence::kFirstInput + input];
    context.cache().before_dma_read(view.data, view.extent());
  }
  context.cache().before_dma_write(out.data, out.extent());
  const States states(context, operands, oldest_snapshot_first);
  if (!states.ok()) return;
  context.parallel([&](Worker& worker) {
    Scan each(context, shape, states, worker);
    body(each, worker);
  });
}

}  // namespace hexatile::device::recurrent
