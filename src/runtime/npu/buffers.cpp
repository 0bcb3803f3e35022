#include "runtime/npu/buffers.h"

#include <algorithm>

namespace hexatile::runtime::npu {

namespace rpc = wire::rpc;

NpuBuffer::~NpuBuffer() { pool_.release(*memory_); }

void NpuBuffer::before_host_access(size_t offset, size_t bytes) {
  if (bytes != 0 && device_writes_.load(std::memory_order_relaxed)) memory_->invalidate(offset, bytes);
}

void NpuBuffer::after_host_write(size_t offset, size_t bytes) {
  if (bytes == 0) return;
  memory_->flush(offset, bytes);
  pool_.record_write({memory_->slot(), static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes)});
}

Result<std::unique_ptr<Buffer>> BufferPool::allocate(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  // The first slots are for programs.
  const auto slot = std::find(buffers_.begin() + rpc::kProgramSlots, buffers_.end(), nullptr);
  if (slot == buffers_.end()) {
    return Status::error("the NPU holds at most {} buffers", rpc::kBufferSlots - rpc::kProgramSlots);
  }
  auto memory = SharedMemory::allocate(driver_, bytes, static_cast<uint32_t>(slot - buffers_.begin()));
  if (!memory.ok()) return memory.status();
  auto buffer = std::make_unique<NpuBuffer>(*this, std::move(*memory), bytes);
  *slot = buffer.get();
  return buffer;
}

void BufferPool::release(const SharedMemory& memory) {
  unmap_(memory);
  const std::scoped_lock lock(mutex_);
  buffers_[memory.slot()] = nullptr;
  std::erase_if(writes_, [&](const rpc::Write& write) { return write.buffer == memory.slot(); });
}

void BufferPool::record_write(rpc::Write write) {
  const std::scoped_lock lock(mutex_);
  if (writes_overflowed_) return;
  for (rpc::Write& known : writes_) {
    const uint32_t begin = std::min(known.offset, write.offset);
    const uint32_t end = std::max(known.offset + known.bytes, write.offset + write.bytes);
    if (known.buffer == write.buffer && end - begin <= known.bytes + write.bytes + kVectorBytes) {
      known = {write.buffer, begin, end - begin};
      return;
    }
  }
  writes_overflowed_ = writes_.size() == rpc::kMaxWrites;
  if (writes_overflowed_) {
    writes_.clear();
  } else {
    writes_.push_back(write);
  }
}

void BufferPool::take_writes(rpc::Request& request) {
  const std::scoped_lock lock(mutex_);
  if (writes_overflowed_) request.flags |= rpc::kWritesOverflowed;
  request.write_count = static_cast<uint32_t>(writes_.size());
  std::ranges::copy(writes_, request.writes.begin());
  writes_.clear();
  writes_overflowed_ = false;
}

void BufferPool::invalidate_all() {
  const std::scoped_lock lock(mutex_);
  for (NpuBuffer* buffer : buffers_) {
    if (buffer != nullptr) buffer->before_host_access(0, buffer->size());
  }
}

}  // namespace hexatile::runtime::npu
