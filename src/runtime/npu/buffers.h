#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/npu/shared_memory.h"
#include "wire/rpc.h"

namespace hexatile::runtime::npu {

class BufferPool;

class NpuBuffer final : public Buffer {
 public:
  NpuBuffer(BufferPool& pool, std::unique_ptr<SharedMemory> memory, size_t bytes)
      : Buffer(memory->data(), bytes), pool_(pool), memory_(std::move(memory)) {}
  ~NpuBuffer() override;

  void before_host_access(size_t offset, size_t bytes) override;
  void after_host_write(size_t offset, size_t bytes) override;

  const SharedMemory& memory() const { return *memory_; }
  const BufferPool& pool() const { return pool_; }

  // Marks a buffer that the DSP writes. Other buffers, such as weights, need no invalidation on the host.
  void expect_device_writes() { device_writes_.store(true, std::memory_order_relaxed); }

 private:
  BufferPool& pool_;
  std::unique_ptr<SharedMemory> memory_;
  std::atomic<bool> device_writes_ = false;
};

// An engine's buffers, and what the host has written to them since the DSP last ran. Thread-safe.
class BufferPool {
 public:
  // `unmap` is called before a buffer's memory is freed.
  BufferPool(const Driver& driver, std::function<void(const SharedMemory&)> unmap)
      : driver_(driver), unmap_(std::move(unmap)) {}

  Result<std::unique_ptr<Buffer>> allocate(size_t bytes);

  // Moves the list of writes into a request, so that the DSP drops just those lines from its cache.
  void take_writes(wire::rpc::Request& request);
  // Call this before the CPU engine takes over, because that engine does not report its accesses.
  void invalidate_all();

 private:
  friend class NpuBuffer;

  void record_write(wire::rpc::Write write);
  void release(const SharedMemory& memory);

  const Driver& driver_;
  std::function<void(const SharedMemory&)> unmap_;
  std::mutex mutex_;
  std::array<NpuBuffer*, wire::rpc::kBufferSlots> buffers_{};
  std::vector<wire::rpc::Write> writes_;
  bool writes_overflowed_ = false;
};

}  // namespace hexatile::runtime::npu
