#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/sizes.h"
#include "fastrpc/driver.h"

namespace hexatile::runtime::npu {

// One rpcmem allocation. It belongs to no session, so it keeps its contents and address across restarts.
class SharedMemory {
 public:
  static constexpr uint32_t kPageBytes = 4 * kKiB;
  // No larger one is known to work on every driver.
  static constexpr size_t kMaxBytes = kGiB;

  // `slot` is its index in requests to the DSP. The driver must outlive it.
  static Result<std::unique_ptr<SharedMemory>> allocate(const Driver& driver, size_t bytes, uint32_t slot);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory() { driver_.rpcmem_free(data_); }

  std::byte* data() const { return data_; }
  uint32_t size() const { return size_; }  // whole pages
  int fd() const { return fd_; }
  uint32_t slot() const { return slot_; }

  // Makes what the host wrote visible to the DSP.
  void flush(size_t offset, size_t bytes) const {
    driver_.maintain_cache(data_ + offset, bytes, fastrpc::kFlush);
  }
  // Makes what the DSP wrote visible to the host.
  void invalidate(size_t offset, size_t bytes) const {
    driver_.maintain_cache(data_ + offset, bytes, fastrpc::kFlush | fastrpc::kInvalidate);
  }

 private:
  SharedMemory(const Driver& driver, void* data, uint32_t size, uint32_t slot)
      : driver_(driver),
        data_(static_cast<std::byte*>(data)),
        size_(size),
        fd_(driver.rpcmem_to_fd(data)),
        slot_(slot) {}

  const Driver& driver_;
  std::byte* data_;
  uint32_t size_;
  int fd_;
  uint32_t slot_;
};

}  // namespace hexatile::runtime::npu
