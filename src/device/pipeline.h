#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/context.h"

// The load-compute pipeline of an op that fetches for itself. On the NPU, DMA copies blocks into a ring in
// VTCM while the kernel works on earlier ones. The CPU engine reads each block in place.
namespace hexatile::device {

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

inline Fetch start_fetch(Worker& worker, const Block& block, std::byte* slot) {
  worker.counters.dma_read_bytes += uint64_t{block.rows} * block.row_bytes;
  return {
      {slot, block.staged_stride},
      worker.dma.push({slot, block.data, block.row_bytes, block.rows, block.staged_stride, block.stride})};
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
