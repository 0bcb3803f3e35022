#include "device/stream.h"

#include "device/context.h"
#include "device/executor.h"

namespace hexatile::device {

void Stream::start(Context& context, uint32_t thread, std::byte* ring, uint32_t bytes, uint32_t first) {
  context_ = &context;
  thread_ = thread;
  ring_ = ring;
  ring_bytes_ = bytes;
  pushed_ = taken_ = released_ = fetching_turn = running_turn = 0;
  next_command_ = first;
  next_ = nullptr;
  has_pending_ = is_running_ = false;
  fill();
  is_running_ = true;
}

std::byte* Stream::take() {
  if (taken_ == pushed_) {
    context_->fail(wire::Error::kMalformed, "an op takes more blocks than its stream has");
    return ring_;
  }
  const Entry& entry = entries_[taken_++ % kMaxBlocks];
  context_->workers()[thread_].dma.wait(entry.ticket);
  return ring_ + entry.offset;
}

void Stream::release() {
  if (released_ != taken_) ++released_;
  fill();
}

bool Stream::open_next_command() {
  const Context::Run& run = context_->run();
  for (; next_command_ < run.commands.end; ++next_command_) {
    const wire::Command& command = run.program.commands[next_command_];
    const auto open_stream = rules_of(command.op).open_stream;
    if (open_stream == nullptr) continue;
    const bool is_due = is_running_ && next_command_ == run.commands.begin;
    if (command.stream_after > run.commands.begin && !is_due) return false;
    resolve(command, run.program.tensors, run.memory, operands_);
    ++next_command_;
    open_stream(*context_, operands_, *this);
    return true;
  }
  return false;
}

uint32_t Stream::find_room(uint32_t bytes) const {
  if (released_ == pushed_) return bytes <= ring_bytes_ ? 0 : wire::kAbsent;
  const uint32_t oldest = entries_[released_ % kMaxBlocks].offset;
  if (free_offset_ <= oldest) return free_offset_ + bytes <= oldest ? free_offset_ : wire::kAbsent;
  return free_offset_ + bytes <= ring_bytes_ ? free_offset_ : bytes <= oldest ? 0 : wire::kAbsent;
}

void Stream::fill() {
  Worker& worker = context_->workers()[thread_];
  while (pushed_ - released_ < kMaxBlocks) {
    while (!has_pending_) {
      if (next_ == nullptr && !open_next_command()) return;
      has_pending_ = next_ != nullptr && next_(cursor_.data(), pending_);
      if (!has_pending_) next_ = nullptr;
    }
    const Block& block = pending_;
    const uint32_t extent = block.rows == 0 ? 0 : (block.rows - 1) * block.staged_stride + block.row_bytes;
    const uint32_t bytes = round_up(std::max(extent + block.padding, 1U), kVectorBytes);
    const uint32_t offset = find_room(bytes);
    if (offset == wire::kAbsent) return;
    entries_[pushed_++ % kMaxBlocks] = {
        offset, worker.dma.push({ring_ + offset, block.data, block.row_bytes, block.rows, block.staged_stride,
                                 block.stride})};
    free_offset_ = offset + bytes;
    has_pending_ = false;
    const uint32_t moved = block.rows * block.row_bytes;
    worker.counters.dma_read_bytes += moved;
    if (next_command_ > context_->run().commands.begin + 1) worker.counters.dma_prefetched_bytes += moved;
  }
}

}  // namespace hexatile::device
