#include "sim/units/hazards.h"

#include <array>

#include "sim/units/machine.h"
#include "sim/units/shadow.h"
#include "sim/units/vtcm.h"

namespace hexatile::sim::units {
namespace {

constexpr uint32_t kMaxPending = 4096;  // more than all engines' queues hold
constexpr uint32_t kVtcmLines = vtcm::kMaxBytes / kVectorBytes;

struct Entry {
  uint64_t begin;
  uint64_t end;
  PendingAccess* pending;
};
std::array<Entry, kMaxPending> entries;
uint32_t entry_count = 0;

// How many pending accesses cover each line of VTCM, and how many of those write.
std::array<uint16_t, kVtcmLines> users;
std::array<uint16_t, kVtcmLines> writers;
uint32_t dram_writers = 0;

bool touches(const Region& region, uint64_t begin, uint32_t bytes) {
  // Only the first row that ends after `begin` needs checking.
  const uint64_t first_end = region.address + region.row_bytes;
  if (begin < first_end) return region.address < begin + bytes;
  if (region.rows == 1) return false;
  const uint32_t row = static_cast<uint32_t>(begin - first_end) / region.stride + 1;
  return row < region.rows && region.row(row) < begin + bytes;
}

bool overlap(const Region& a, const Region& b) {
  if (a.rows > b.rows) return overlap(b, a);
  for (uint32_t row = 0; row < a.rows; ++row) {
    if (touches(b, a.row(row), a.row_bytes)) return true;
  }
  return false;
}

void count(const PendingAccess& pending, int change) {
  const int writes = pending.access == Access::kWrite ? change : 0;
  if (!vtcm::holds(pending.region.address)) {
    dram_writers += writes;
    return;
  }
  uint8_t* __restrict shadow = shadow_of(address_of(vtcm::base()));
  for (uint32_t row = 0; row < pending.region.rows; ++row) {
    const size_t offset = pending.region.row(row) - address_of(vtcm::base());
    const size_t end = ceil_div<size_t>(offset + pending.region.row_bytes, kVectorBytes);
    for (size_t line = offset / kVectorBytes; line < end; ++line) {
      users[line] += change;
      writers[line] += writes;
      shadow[line] = users[line] != 0 ? kWatched : 0;
    }
  }
}

}  // namespace

void begin_access(PendingAccess& pending) {
  const Region& region = pending.region;
  if (find_conflict(region, pending.access) != nullptr) {
    if (const PendingAccess* other = find_conflict(region, pending.access, pending.engine)) {
      fail(
          "{} {} {} while {} still {} there: a wait is missing",
          {pending.unit, verb(pending.access), pointer_to(region.address), other->unit, verb(other->access)});
    }
  } else if (pending.access == Access::kWrite && vtcm::holds(region.address)) {
    for (uint32_t row = 0; row < region.rows; ++row)
      __builtin_memset(pointer_to(region.row(row)), vtcm::kPoison, region.row_bytes);
  }
  pending.slot = entry_count;
  entries[entry_count++] = {region.address, region.address + region.extent(), &pending};
  count(pending, 1);
}

void end_access(PendingAccess& pending) {
  if (pending.engine == nullptr) return;
  count(pending, -1);
  entries[pending.slot] = entries[--entry_count];
  entries[pending.slot].pending->slot = pending.slot;
  pending.engine = nullptr;
}

const PendingAccess* find_conflict(const Region& region, Access access, const void* engine) {
  const uint64_t end = region.address + region.extent();
  for (uint32_t i = 0; i < entry_count; ++i) {
    if (entries[i].begin >= end || entries[i].end <= region.address) continue;
    const PendingAccess& pending = *entries[i].pending;
    const bool one_writes = access == Access::kWrite || pending.access == Access::kWrite;
    if (one_writes && pending.engine != engine && overlap(region, pending.region)) return &pending;
  }
  return nullptr;
}

// Pending reads of DRAM need no check here: a racing store leaves a dirty line, which the transfer reports.
bool may_conflict(uintptr_t address, Access access) {
  if (!vtcm::holds(address)) return dram_writers != 0;
  return (access == Access::kRead ? writers : users)[(address - address_of(vtcm::base())) / kVectorBytes] !=
         0;
}

}  // namespace hexatile::sim::units
