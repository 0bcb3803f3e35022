#include "device/recurrent/scan.h"

#include <algorithm>

#include "platform/hmx.h"

// A thread's memory holds the kernel's, then the states with their constants, then the slots.
namespace hexatile::device::recurrent {
namespace {

uint32_t staged_stride(const ScanShape& shape) { return round_up(shape.row_bytes, kVectorBytes); }
uint32_t input_slot_bytes(const ScanShape& shape) { return shape.span_tokens * staged_stride(shape); }
uint32_t state_slot_bytes(const ScanShape& shape) {
  return round_up(shape.state_bytes, kVectorBytes) + round_up(shape.constant_bytes, kVectorBytes);
}

// A part of several spans is still in its slot when the part before it has been stored.
uint32_t state_slots(const ScanShape& shape) {
  return shape.single_tokens != 0 || shape.tokens > shape.span_tokens ? 2 : 3;
}

}  // namespace

uint64_t ScanShape::thread_bytes() const {
  const uint64_t slots = uint64_t{Scan::kSlots} * staged_inputs * input_slot_bytes(*this);
  return round_up<uint64_t>(kernel_bytes + state_slots(*this) * state_slot_bytes(*this) + slots,
                            hmx::kTileBytes);
}

uint32_t ScanShape::threads(const Target& target) const {
  if (!target.is_npu()) return target.threads;
  const uint32_t with_room = target.op_scratch_bytes() / static_cast<uint32_t>(thread_bytes());
  return static_cast<uint32_t>(
      std::min<uint64_t>(uint64_t{sequences} * parts, std::min(target.threads, with_room)));
}

Footprint ScanShape::footprint(const Operands& operands, const Target& target) const {
  return {std::max(target.is_npu() ? std::max(threads(target), 1U) * thread_bytes() : 0,
                   States::scratch_bytes(operands, target))};
}

Scan::Scan(Context& context, const ScanShape& shape, const States& states, Worker& worker)
    : context_(context),
      shape_(shape),
      states_(states),
      worker_(worker),
      is_staged_(context.target().is_npu()),
      threads_(shape.threads(context.target())),
      memory_(is_staged_ && worker.index < threads_
                  ? context.scratch(worker.index * static_cast<uint32_t>(shape.thread_bytes()))
                  : nullptr) {
  next_part(worker.index);
  if (worker.index >= threads_) sequence_ = shape.sequences;
}

void Scan::next_part(uint32_t count) {
  for (part_index_ += count; part_index_ >= shape_.parts; part_index_ -= shape_.parts) ++sequence_;
  is_new_part_ = true;
  token_ = singles_done_ = 0;
}

void Scan::fetch() {
  Slot& slot = slots_[fetched_ % kSlots];
  Span& span = slot.span;
  const uint32_t long_tokens = shape_.tokens - std::min(shape_.tokens, shape_.single_tokens);
  span.is_first = is_new_part_;
  span.is_single = !is_new_part_ && token_ >= long_tokens;
  singles_done_ += span.is_single ? 1 : 0;
  const uint32_t singles_left = shape_.single_tokens - singles_done_;
  const uint32_t end = span.is_single ? shape_.tokens - std::min(shape_.tokens, singles_left)
                                      : token_ + std::min(shape_.span_tokens, long_tokens - token_);
  span.tokens = end - token_;
  span.is_last_long = !span.is_single && end == long_tokens;
  slot.is_last = end >= long_tokens && singles_left == 0;

  span.part = part_;
  for (FloatRows& input : span.part.inputs) input.data += size_t{token_} * input.stride;
  span.part.out.data += size_t{token_} * part_.out.stride;
  slot.out = span.part.out;
  std::byte* next_snapshot =
      states_.destination(sequence_, std::min(singles_left, shape_.snapshots - 1)) + part_.state_offset;
  slot.snapshot = end >= long_tokens && singles_left < shape_.snapshots ? next_snapshot : nullptr;
  slot.old_state = is_new_part_ ? states_.source(sequence_) + part_.state_offset : state_;
  if (is_staged_) {
    stage(slot);
  } else {
    state_ = next_snapshot;
  }
  span.state = reinterpret_cast<float*>(state_);

  ++fetched_;
  token_ = end;
  is_new_part_ = false;
  if (slot.is_last) next_part(threads_);
}

// Starts a span's transfers, and points it at their destinations.
void Scan::stage(Slot& slot) {
  Span& span = slot.span;
  Part& part = span.part;
  const auto transfer = [&](const platform::Transfer& each) {
    worker_.counters.dma_read_bytes += each.rows * each.row_bytes;
    slot.ticket = worker_.dma.push(each);
  };
  if (fetched_ >= kSlots) worker_.dma.wait(slot.ticket);

  std::byte* states = memory_ + shape_.kernel_bytes;
  const uint32_t constants_offset = round_up(shape_.state_bytes, kVectorBytes);
  if (span.is_first) {
    state_ = states + state_slot_ * state_slot_bytes(shape_);
    if (++state_slot_ == state_slots(shape_)) state_slot_ = 0;
    transfer({state_, slot.old_state, part.state_bytes});
    if (part.constant_bytes != 0) transfer({state_ + constants_offset, part.constants, part.constant_bytes});
  }
  part.constants = state_ + constants_offset;
  span.kernel_memory = memory_;

  const uint32_t stride = staged_stride(shape_);
  std::byte* staged = states + state_slots(shape_) * state_slot_bytes(shape_) +
                      fetched_ % kSlots * shape_.staged_inputs * input_slot_bytes(shape_);
  for (uint32_t i = 0; i < Part::kMaxInputs; ++i) {
    FloatRows& input = part.inputs[i];
    if (i < shape_.staged_inputs) {
      transfer({staged, input.data, part.input_bytes[i], span.tokens, stride, input.stride});
      input = {staged, stride};
      staged += input_slot_bytes(shape_);
    } else if (input.data != nullptr && span.tokens != 0 && input.stride <= 4 * kVectorBytes) {
      platform::prefetch(input.data, (span.tokens - 1) * input.stride + sizeof(float));
    }
  }
  part.out = part.inputs[0];
}

const Span& Scan::await(Slot& slot) {
  if (is_staged_) {
    worker_.dma.wait(slot.ticket);
  } else if (slot.old_state != reinterpret_cast<std::byte*>(slot.span.state)) {
    __builtin_memmove(slot.span.state, slot.old_state, slot.span.part.state_bytes);
  }
  return slot.span;
}

void Scan::store(Slot& slot) {
  ++finished_;
  if (finished_ % 8 == 0) context_.report_progress();
  if (!is_staged_) return;
  const Span& span = slot.span;
  const auto transfer = [&](const platform::Transfer& each) {
    worker_.counters.dma_written_bytes += each.rows * each.row_bytes;
    slot.ticket = worker_.dma.push(each);
  };
  if (slot.snapshot != nullptr)
    transfer({slot.snapshot, reinterpret_cast<std::byte*>(span.state), span.part.state_bytes});
  // The next span changes the state.
  if (slot.snapshot != nullptr && !slot.is_last) worker_.dma.wait(slot.ticket);
  transfer({slot.out.data, span.part.out.data, span.part.input_bytes[0], span.tokens, slot.out.stride,
            span.part.out.stride});
}

}  // namespace hexatile::device::recurrent
