#include "device/pipeline.h"

namespace hexatile::device {

Fetch start_fetch(Worker& worker, const Block& block, std::byte* slot) {
  Worker::Prefetch& ahead = worker.prefetch;
  if (ahead.taken < ahead.count && block.rows == 1) {
    const Worker::Prefetch::Entry& entry = ahead.entries[ahead.taken];
    if (entry.source == block.data && entry.bytes == block.row_bytes) {
      ++ahead.taken;
      return {{ahead.area + entry.offset, block.staged_stride}, entry.ticket};
    }
  }
  worker.counters.dma_read_bytes += uint64_t{block.rows} * block.row_bytes;
  return {{slot, block.staged_stride},
          worker.dma.push({.destination = slot,
                           .source = block.data,
                           .row_bytes = block.row_bytes,
                           .rows = block.rows,
                           .destination_stride = block.staged_stride,
                           .source_stride = block.stride})};
}

bool prefetch_block(const Context& context, Worker& worker, const Block& block) {
  Worker::Prefetch& ahead = worker.prefetch;
  if (block.rows != 1 || ahead.count == ahead.entries.size()) return false;
  uint32_t offset = 0;
  if (ahead.count != 0) {
    const Worker::Prefetch::Entry& last = ahead.entries[ahead.count - 1];
    offset = round_up(last.offset + last.bytes, kVectorBytes);
  }
  if (offset + block.row_bytes > context.target().prefetch_bytes_per_thread()) return false;
  const DmaQueue::Ticket ticket = worker.dma.push(
      {.destination = ahead.area + offset, .source = block.data, .row_bytes = block.row_bytes});
  ahead.entries[ahead.count++] = {block.data, block.row_bytes, offset, ticket};
  worker.counters.dma_read_bytes += block.row_bytes;
  worker.counters.dma_prefetched_bytes += block.row_bytes;
  return true;
}

}  // namespace hexatile::device
