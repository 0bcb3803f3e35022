#include "runtime/npu/shared_memory.h"

#include <algorithm>

namespace hexatile::runtime::npu {

Result<std::unique_ptr<SharedMemory>> SharedMemory::allocate(const Driver& driver, size_t bytes,
                                                             uint32_t slot) {
  constexpr int kSystemHeap = 25;
  constexpr uint32_t kCached = 1;
  if (bytes > kMaxBytes) {
    return Status::error("a buffer of {} MiB is too large: the NPU's limit is 1 GiB", bytes / kMiB);
  }
  const auto size = static_cast<uint32_t>(round_up(std::max<size_t>(bytes, 1), kPageBytes));
  void* data = driver.rpcmem_alloc2 != nullptr
                   ? driver.rpcmem_alloc2(kSystemHeap, kCached, size)
                   : driver.rpcmem_alloc(kSystemHeap, kCached, static_cast<int>(size));
  if (data == nullptr) {
    return Status::error(
        "the NPU's driver cannot allocate {} KiB: memory is short, or it needs a smaller --window-kib",
        size / kKiB);
  }
  std::unique_ptr<SharedMemory> memory(new SharedMemory(driver, data, size, slot));
  if (memory->fd() < 0) return Status::error("the NPU's driver gave a buffer that cannot be shared");
  return memory;
}

}  // namespace hexatile::runtime::npu
