#pragma once

#include <cstdint>

// Memory that DMA or HMX has been told to use, and has not finished with.
namespace hexatile::platform::model {

enum class Access : uint8_t { kRead, kWrite };

struct Box {
  uintptr_t address = 0;
  uint32_t row_bytes = 0;
  uint32_t rows = 1;
  uint32_t stride = 0;

  uintptr_t row(uint32_t index) const { return address + uintptr_t{index} * stride; }
  uint64_t extent() const { return uint64_t{rows - 1} * stride + row_bytes; }
};

struct Claim {
  Box box;
  Access access = Access::kRead;
  const void* engine = nullptr;  // which does its own work in order; null while nothing is claimed
  const char* unit = nullptr;
  uint32_t slot = 0;
};

// Fails if it races with another engine's claim. A destination in VTCM holds poison from now on, unless
// its own engine has earlier work there. `claim` must stay put until it is dropped.
void stake(Claim& claim);
void drop(Claim& claim);

// A claim that this access would race with, other than those of `engine`. Or null.
const Claim* find_conflict(const Box& box, Access access, const void* engine = nullptr);
// False if find_conflict() would surely find nothing.
bool may_conflict(uintptr_t address, Access access);

inline const char* verb(Access access) { return access == Access::kRead ? "reads" : "writes"; }

}  // namespace hexatile::platform::model
