#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "device/work_queue.h"

namespace hexatile::device {

// Tracks which lines of the shared buffers may be dirty in L2, so that only those are flushed, and only when
// DMA or the host is about to read them. It works on addresses, so overlapping views need no special care.
// It also knows roughly which ranges may be cached at all, so that DMA can write elsewhere with no flush.
// Call it on thread 0, between parallel sections. It ignores VTCM, from any thread, and on the CPU engine
// does nothing.
class CacheTracker {
 public:
  void attach(WorkQueue* workers, std::span<const std::byte> vtcm = {}) {
    workers_ = workers;
    vtcm_ = vtcm;
  }

  // Ordinary loads or a prefetch went to this range.
  void read(const void* data, size_t bytes);
  // Ordinary stores went to this range.
  void wrote(const void* data, size_t bytes);
  // A DMA transfer, which bypasses L2, is about to read this range.
  void before_dma_read(const void* data, size_t bytes);
  // A DMA transfer is about to write this range. Until it is done, nothing may load or store there.
  // Afterwards the range is clean and uncached.
  void before_dma_write(const void* data, size_t bytes);
  // The host wrote this range since the last flush_dirty().
  void host_wrote(const void* data, size_t bytes);
  // Flushes every dirty line, because the host is about to read the results.
  void flush_dirty();

  uint64_t take_flushed_bytes();

 private:
  // A sparse bitmap: one word for the 32 lines of each page that has a dirty one.
  struct Page {
    uintptr_t number = 0;
    uint32_t dirty_lines = 0;
  };
  static constexpr uint32_t kSlots = 1024;
  static constexpr uint32_t kMaxPages = kSlots * 3 / 4;

  struct Range {
    uintptr_t begin = 0;
    uintptr_t end = 0;
  };

  bool ignores(const void* data, size_t bytes) const;
  Page* page_for(uintptr_t number);
  void flush_dirty_within(uintptr_t begin, uintptr_t end);
  void flush_range(const void* data, size_t bytes);
  void flush_everything();
  void clear();

  WorkQueue* workers_ = nullptr;
  std::span<const std::byte> vtcm_;
  std::array<Range, 16> cached_{};  // when they run out, the nearest grows
  uint32_t cached_count_ = 0;
  std::array<Page, kSlots> slots_{};
  std::array<uint16_t, kMaxPages> used_{};
  uint32_t used_count_ = 0;
  bool overflowed_ = false;  // more was written than the cache holds
  uint64_t flushed_bytes_ = 0;
};

}  // namespace hexatile::device
