#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/machine.h"

// The native engine's device code is compiled with AddressSanitizer's inline checks, at one shadow byte
// for each cache line. An access to a watched line calls accesses.cpp first. sim/CMakeLists.txt gives the
// compiler the same address and scale.
namespace hexatile::platform::model {

inline constexpr uintptr_t kShadowAddress = 0x8000000;
inline constexpr uint32_t kShadowBytes = 32 * kMiB;
inline constexpr uint8_t kWatched = 0x80;

// The compiler uses an or or an add, which agree for 32-bit addresses.
inline uint8_t* shadow_of(uintptr_t address) {
  return reinterpret_cast<uint8_t*>(kShadowAddress | address / kVectorBytes);
}

// The range is whole lines.
inline void watch(uintptr_t address, uint32_t bytes, bool watched) {
  if constexpr (kSeesAccesses)
    __builtin_memset(shadow_of(address), watched ? kWatched : 0, bytes / kVectorBytes);
}

}  // namespace hexatile::platform::model
