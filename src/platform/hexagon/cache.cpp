#include "base/sizes.h"
#include "platform/hexagon/imports.h"
#include "platform/hexagon/instructions.h"
#include "platform/platform.h"

namespace hexatile::platform {
namespace {

// L1's line size is not documented for every generation. No Hexagon has had a smaller one than this.
constexpr uint32_t kSmallestLineBytes = 32;

// Above this, the firmware's loop, which knows the real line size, repays the system call.
constexpr size_t kLargestByLine = 4 * kKiB;

// Widens the range to whole L2 lines, so that no part of a dropped one lingers in L1.
template <void (*kMaintainLine)(const void*)>
void maintain(const void* data, size_t bytes, QurtCacheOp op) {
  if (bytes == 0) return;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = round_down(address, kVectorBytes);
  const auto size = static_cast<uint32_t>(round_up(address - first + bytes, kVectorBytes));
  // Vector stores reach L2 some time after they issue.
  instructions::syncht();
  if (size > kLargestByLine && qurt_mem_cache_clean(first, size, op, kDataCache) == 0) return;
  for (uint32_t offset = 0; offset < size; offset += kSmallestLineBytes) {
    kMaintainLine(reinterpret_cast<const void*>(first + offset));
  }
  instructions::syncht();
}

}  // namespace

void flush(const void* data, size_t bytes) {
  maintain<instructions::dccleaninva>(data, bytes, kCacheFlushInvalidate);
}

void invalidate(const void* data, size_t bytes) {
  maintain<instructions::dcinva>(data, bytes, kCacheInvalidate);
}

void flush_all() {
  instructions::syncht();
  qurt_mem_cache_clean(0, 0, kCacheFlushInvalidateAll, kDataCache);
}

void prefetch(const void* data, size_t bytes) {
  if (bytes == 0) return;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = round_down(address, kVectorBytes);
  // More than this would push its own start out of the cache before it is used.
  constexpr size_t kMaxBytes = kCacheBytes / 4;
  const uint64_t lines = ceil_div(address - first + (bytes < kMaxBytes ? bytes : kMaxBytes), kVectorBytes);
  constexpr uint64_t kLine = kVectorBytes;
  instructions::l2fetch(reinterpret_cast<const void*>(first), kLine << 32 | kLine << 16 | lines);
}

}  // namespace hexatile::platform
