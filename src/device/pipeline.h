#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/context.h"

// The load-compute pipeline that all ops share. On the NPU, DMA copies blocks into a ring in VTCM while the
// kernel works on earlier ones. The CPU engine reads each block in place.
namespace hexatile::device {

// Rows of bytes in a shared buffer. The caller has passed them to CacheTracker::before_dma_read.
struct Block {
  const std::byte* data = nullptr;
  uint32_t row_bytes = 0;
  uint32_t rows = 1;  // 0 to fetch nothing
  uint32_t stride = 0;
  uint32_t staged_stride = 0;  // between its rows in VTCM
};

// Where a block can be read. A staged one is 128-byte aligned.
struct Staged {
  const std::byte* data;
  uint32_t stride;
};

// One thread's slots in the scratchpad. Not used on the CPU engine.
struct Ring {
  static constexpr uint32_t kMaxSlots = 8;

  std::byte* memory = nullptr;
  uint32_t slot_bytes = 0;  // a multiple of 128
  uint32_t slots = 2;
};

// A block whose transfer has been started.
struct Fetch {
  Staged staged{};
  DmaQueue::Ticket ticket = 0;
};

// Starts copying a block to `slot`, unless the prefetch area already has it.
Fetch start_fetch(Worker& worker, const Block& block, std::byte* slot);

// Adds a block to this thread's prefetch area. False if it is full, or the block is not one row.
bool prefetch_block(const Context& context, Worker& worker, const Block& block);

// Prefetches as many of a later stream's first blocks as fit. Earlier prefetches must have been consumed.
template <class Describe>
void prefetch_stream(const Context& context, Worker& worker, uint32_t count, Describe&& describe) {
  worker.prefetch.count = worker.prefetch.taken = 0;
  for (uint32_t i = 0; i < count && prefetch_block(context, worker, describe(i));) ++i;
}

// Calls consume(i, Staged) for each i below `count`, in order, with the block that describe(i) gives.
// describe is called once for each i, in order, but ahead of consume.
template <class Describe, class Consume>
void stream(Context& context, Worker& worker, const Ring& ring, uint32_t count, Describe&& describe,
            Consume&& consume) {
  const bool staged = context.target().is_npu();
  std::array<Fetch, Ring::kMaxSlots> fetches;
  uint32_t started = 0;
  for (uint32_t i = 0, slot = 0, free_slot = 0; i < count; ++i) {
    if (staged) {
      for (; started < count && started < i + ring.slots; ++started) {
        fetches[free_slot] =
            start_fetch(worker, describe(started), ring.memory + free_slot * ring.slot_bytes);
        if (++free_slot == ring.slots) free_slot = 0;
      }
      worker.dma.wait(fetches[slot].ticket);
      consume(i, fetches[slot].staged);
      if (++slot == ring.slots) slot = 0;
    } else {
      const Block block = describe(i);
      consume(i, Staged{block.data, block.stride});
    }
    context.report_progress();
  }
}

}  // namespace hexatile::device
