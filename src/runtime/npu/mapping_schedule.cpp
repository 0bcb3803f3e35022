#include "runtime/npu/mapping_schedule.h"

#include <algorithm>

namespace hexatile::runtime::npu {

std::vector<const SharedMemory*> Itinerary::missing_for(uint32_t command) const {
  std::vector<const SharedMemory*> missing;
  plan_.for_each_tensor(command, [&](const wire::Tensor& tensor) {
    const SharedMemory* window = windows_[tensor.buffer];
    if (!space_.holds(*window) && std::ranges::count(missing, window) == 0) missing.push_back(window);
  });
  return missing;
}

uint32_t Itinerary::first_with_missing(uint32_t begin) const {
  if (std::ranges::all_of(windows_, [&](const SharedMemory* window) { return space_.holds(*window); }))
    return size();
  while (begin < size() && missing_for(begin).empty()) ++begin;
  return begin;
}

// Half a window's worth of reading. A longer lead would still use the window before, which is the best to
// drop.
uint32_t Itinerary::lead_up_to(Interval commands) const {
  uint64_t wanted = 0;
  for (const SharedMemory* window : missing_for(commands.end)) wanted += window->size() / 2;
  uint32_t lead = commands.end;
  for (uint64_t read = 0; lead > commands.begin && read < wanted;)
    plan_.for_each_tensor(--lead, [&](const wire::Tensor& tensor) { read += wire::extent(tensor); });
  return lead;
}

// Graphs repeat, so distances wrap around. Unmapping the furthest then remaps the fewest windows.
AddressSpace::Distance Itinerary::distances(Interval commands) const {
  std::vector<uint32_t> by_slot(wire::rpc::kBufferSlots, UINT32_MAX);
  by_slot[image_.slot()] = 0;
  for (uint32_t ahead = size(); ahead-- > 0;) {
    plan_.for_each_tensor((commands.begin + ahead) % size(), [&](const wire::Tensor& tensor) {
      by_slot[windows_[tensor.buffer]->slot()] = ahead < commands.size() ? 0 : ahead;
    });
  }
  return [by_slot = std::move(by_slot)](uint32_t slot) { return by_slot[slot]; };
}

}  // namespace hexatile::runtime::npu
