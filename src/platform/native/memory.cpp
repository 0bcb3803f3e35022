#include <algorithm>
#include <cstring>

#include "platform/platform.h"

namespace hexatile::platform {

// The host's caches are coherent.
void flush(const void* /*data*/, size_t /*bytes*/) {}
void invalidate(const void* /*data*/, size_t /*bytes*/) {}
void flush_all() {}

// The first lines are enough: the hardware's prefetcher follows on from them.
void prefetch(const void* data, size_t bytes) {
  constexpr size_t kLineBytes = 64;
  for (size_t offset = 0; offset < std::min(bytes, 8 * kLineBytes); offset += kLineBytes) {
    __builtin_prefetch(static_cast<const std::byte*>(data) + offset);
  }
}

// There is no DMA engine: a transfer is done by the time it is encoded.
void dma_encode(Transfer& transfer, Descriptor& /*descriptor*/) {
  for (size_t row = 0; row < transfer.rows; ++row) {
    std::memmove(transfer.destination + row * transfer.destination_stride,
                 transfer.source + row * transfer.source_stride, transfer.row_bytes);
  }
  transfer.rows = 0;
}
void dma_link(Descriptor* /*tail*/, Descriptor& /*next*/) {}
bool dma_wait(const Descriptor& /*descriptor*/) { return true; }

}  // namespace hexatile::platform
