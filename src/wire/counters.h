#pragma once

#include <cstdint>

namespace hexatile::wire {

// What the executor did. Every field is a uint64_t that only grows, so sets add up word by word.
struct Counters {
  uint64_t commands = 0;
  uint64_t vector_matmuls = 0;   // weight matrices that went through tiled HVX or CPU kernels
  uint64_t matrix_matmuls = 0;   // weight matrices that went through HMX
  uint64_t integer_matmuls = 0;  // of those, through its integer unit
  uint64_t vector_attentions = 0;
  uint64_t matrix_attentions = 0;
  uint64_t matrix_delta_chunks = 0;  // of one head's tokens
  uint64_t dma_read_bytes = 0;
  uint64_t dma_prefetched_bytes = 0;  // of those, started during an earlier command
  uint64_t dma_written_bytes = 0;
  uint64_t flushed_bytes = 0;  // flushed or invalidated; a whole-cache operation counts as L2's size
};

Counters& operator+=(Counters& total, const Counters& more);

}  // namespace hexatile::wire
