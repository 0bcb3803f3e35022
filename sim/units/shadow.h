#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"

// A byte for each cache line of the DSP's address space. An access to a watched line must pass
// access_checks.h. The emulator looks here itself. The native engine's device code does so through
// AddressSanitizer's inline checks, for which sim/CMakeLists.txt gives the compiler the same address and
// scale.
namespace hexatile::sim::units {

inline constexpr uintptr_t kShadowAddress = uintptr_t{1} << 32;
inline constexpr uint32_t kShadowBytes = 32 * kMiB + 1;
inline constexpr uint8_t kWatched = 0x80;

// The compiler uses an or or an add, which agree for 32-bit addresses.
inline uint8_t* shadow_of(uintptr_t address) {
  return reinterpret_cast<uint8_t*>(kShadowAddress | address / kVectorBytes);
}

// The range is whole lines.
inline void watch(uintptr_t address, uint32_t bytes, bool watched) {
  __builtin_memset(shadow_of(address), watched ? kWatched : 0, bytes / kVectorBytes);
}

}  // namespace hexatile::sim::units
