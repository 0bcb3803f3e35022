#include "sim/units/hazards.h"

#include <array>

#include "sim/units/machine.h"
#include "sim/units/shadow.h"
#include "sim/units/vtcm.h"

namespace hexatile::platform::model {
namespace {

constexpr uint32_t kMaxClaims = 4096;  // more than all engines' queues hold
constexpr uint32_t kVtcmLines = vtcm::kMaxBytes / kVectorBytes;

struct Entry {
  uint64_t begin;
  uint64_t end;
  Claim* claim;
};
std::array<Entry, kMaxClaims> entries;
uint32_t entry_count = 0;

// How many claims cover each line of VTCM, and how many of those write.
std::array<uint16_t, kVtcmLines> users;
std::array<uint16_t, kVtcmLines> writers;
uint32_t dram_writers = 0;

bool touches(const Box& box, uint64_t begin, uint32_t bytes) {
  // The first row that ends after `begin` decides.
  const uint64_t first_end = box.address + box.row_bytes;
  if (begin < first_end) return box.address < begin + bytes;
  if (box.rows == 1) return false;
  const uint32_t row = static_cast<uint32_t>(begin - first_end) / box.stride + 1;
  return row < box.rows && box.row(row) < begin + bytes;
}

bool overlap(const Box& a, const Box& b) {
  if (a.rows > b.rows) return overlap(b, a);
  for (uint32_t row = 0; row < a.rows; ++row) {
    if (touches(b, a.row(row), a.row_bytes)) return true;
  }
  return false;
}

void count(const Claim& claim, int change) {
  const int writes = claim.access == Access::kWrite ? change : 0;
  if (!vtcm::holds(claim.box.address)) {
    dram_writers += writes;
    return;
  }
  uint8_t* __restrict shadow = shadow_of(address_of(vtcm::base()));
  for (uint32_t row = 0; row < claim.box.rows; ++row) {
    const size_t offset = claim.box.row(row) - address_of(vtcm::base());
    const size_t end = ceil_div<size_t>(offset + claim.box.row_bytes, kVectorBytes);
    for (size_t line = offset / kVectorBytes; line < end; ++line) {
      users[line] += change;
      writers[line] += writes;
      shadow[line] = users[line] != 0 ? kWatched : 0;
    }
  }
}

}  // namespace

void stake(Claim& claim) {
  const Box& box = claim.box;
  if (find_conflict(box, claim.access) != nullptr) {
    if (const Claim* other = find_conflict(box, claim.access, claim.engine)) {
      fail("{} {} {} while {} still {} there: a wait is missing",
           {claim.unit, verb(claim.access), pointer_to(box.address), other->unit, verb(other->access)});
    }
  } else if (claim.access == Access::kWrite && vtcm::holds(box.address)) {
    for (uint32_t row = 0; row < box.rows; ++row)
      __builtin_memset(pointer_to(box.row(row)), vtcm::kPoison, box.row_bytes);
  }
  claim.slot = entry_count;
  entries[entry_count++] = {box.address, box.address + box.extent(), &claim};
  count(claim, 1);
}

void drop(Claim& claim) {
  if (claim.engine == nullptr) return;
  count(claim, -1);
  entries[claim.slot] = entries[--entry_count];
  entries[claim.slot].claim->slot = claim.slot;
  claim.engine = nullptr;
}

const Claim* find_conflict(const Box& box, Access access, const void* engine) {
  const uint64_t end = box.address + box.extent();
  for (uint32_t i = 0; i < entry_count; ++i) {
    if (entries[i].begin >= end || entries[i].end <= box.address) continue;
    const Claim& claim = *entries[i].claim;
    const bool one_writes = access == Access::kWrite || claim.access == Access::kWrite;
    if (one_writes && claim.engine != engine && overlap(box, claim.box)) return &claim;
  }
  return nullptr;
}

// A store to DRAM that DMA has yet to read leaves a dirty line, which the transfer itself then finds.
bool may_conflict(uintptr_t address, Access access) {
  if (!vtcm::holds(address)) return dram_writers != 0;
  return (access == Access::kRead ? writers : users)[(address - address_of(vtcm::base())) / kVectorBytes] !=
         0;
}

}  // namespace hexatile::platform::model
