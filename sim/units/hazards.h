#pragma once

#include <cstdint>

// Finds data hazards: accesses that overlap an unfinished DMA transfer or HMX instruction.
namespace hexatile::sim::units {

enum class Access : uint8_t { kRead, kWrite };

// Rows of bytes, `stride` bytes apart.
struct Region {
  uintptr_t address = 0;
  uint32_t row_bytes = 0;
  uint32_t rows = 1;
  uint32_t stride = 0;

  uintptr_t row(uint32_t index) const { return address + uintptr_t{index} * stride; }
  uint64_t extent() const { return uint64_t{rows - 1} * stride + row_bytes; }
};

// Memory that an unfinished DMA transfer or HMX instruction reads or writes.
struct PendingAccess {
  Region region;
  Access access = Access::kRead;
  const void* engine = nullptr;  // identifies an in-order queue; null if nothing is pending
  const char* unit = nullptr;
  uint32_t slot = 0;
};

// Fails if the access races with another engine's. A destination in VTCM is filled with poison, unless its
// own engine has earlier work there. `pending` must not move until end_access().
void begin_access(PendingAccess& pending);
void end_access(PendingAccess& pending);

// A pending access that this one would race with, ignoring those of `engine`. Null if there is none.
const PendingAccess* find_conflict(const Region& region, Access access, const void* engine = nullptr);
// A quick filter: false only if find_conflict() would find nothing.
bool may_conflict(uintptr_t address, Access access);

inline const char* verb(Access access) { return access == Access::kRead ? "reads" : "writes"; }

}  // namespace hexatile::sim::units
