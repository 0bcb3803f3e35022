#include "runtime/npu/mapping_schedule.h"

#include <algorithm>

namespace hexatile::runtime::npu {

std::vector<const SharedMemory*> MappingSchedule::missing_for(uint32_t command) const {
  std::vector<const SharedMemory*> missing;
  plan_.for_each_tensor(command, [&](const wire::Tensor& tensor) {
    const SharedMemory* buffer = buffers_[tensor.buffer];
    if (!space_.is_mapped(*buffer) && std::ranges::count(missing, buffer) == 0) missing.push_back(buffer);
  });
  return missing;
}

uint32_t MappingSchedule::first_with_missing(uint32_t begin) const {
  if (std::ranges::all_of(buffers_, [&](const SharedMemory* buffer) { return space_.is_mapped(*buffer); }))
    return size();
  while (begin < size() && missing_for(begin).empty()) ++begin;
  return begin;
}

// Sharing starts half a buffer's worth of reading ahead. Any earlier, the previous buffer, which is the best
// to evict, would still be in use.
uint32_t MappingSchedule::prefetch_start(Interval commands) const {
  uint64_t wanted = 0;
  for (const SharedMemory* buffer : missing_for(commands.end)) wanted += buffer->size() / 2;
  uint32_t lead = commands.end;
  for (uint64_t read = 0; lead > commands.begin && read < wanted;)
    plan_.for_each_tensor(--lead, [&](const wire::Tensor& tensor) { read += wire::extent(tensor); });
  return lead;
}

// Graphs repeat, so distances wrap around. Evicting the greatest distance minimises remapping (Belady).
AddressSpace::Distance MappingSchedule::distances(Interval commands) const {
  std::vector<uint32_t> by_slot(wire::rpc::kBufferSlots, UINT32_MAX);
  by_slot[image_.slot()] = 0;
  for (uint32_t ahead = size(); ahead-- > 0;) {
    plan_.for_each_tensor((commands.begin + ahead) % size(), [&](const wire::Tensor& tensor) {
      by_slot[buffers_[tensor.buffer]->slot()] = ahead < commands.size() ? 0 : ahead;
    });
  }
  return [by_slot = std::move(by_slot)](uint32_t slot) { return by_slot[slot]; };
}

}  // namespace hexatile::runtime::npu
