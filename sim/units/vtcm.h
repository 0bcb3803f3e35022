#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"

// The scratchpad. Only the granted part can be touched, and a new grant holds poison.
namespace hexatile::sim::units::vtcm {

inline constexpr uint32_t kMaxBytes = 16 * kMiB;
inline constexpr uint8_t kPoison = 0xFF;  // NaN, as a half and as a float

void reserve();  // once, first
void grant(uint32_t bytes, uint32_t page_bytes);
void revoke();

std::byte* base();
// Whether the address is where VTCM is, granted or not.
inline uintptr_t window_begin = 0;
inline bool in_window(uintptr_t address) { return window_begin != 0 && address - window_begin < kMaxBytes; }
uint32_t granted_bytes();
uint32_t page_bytes();

// Whether all of the range is granted.
bool holds(uintptr_t address, uint64_t bytes = 1);
// Fails, naming the cause, if the address is in or near VTCM but the range is not granted.
void reject_overrun(const char* who, uintptr_t address, uint64_t bytes);

}  // namespace hexatile::sim::units::vtcm
