#pragma once

#include <cstdint>

// Replaces the header of this name in src/ with functions of the unit models.
namespace hexatile::platform::instructions {

enum DmaStatus : uint32_t { kDmaIdle, kDmaRunning, kDmaError };

inline constexpr uint32_t kPausesBeforeSleep = 16;  // all simulated threads share one host thread

uint32_t hexagon_version();
void release(const void* descriptor);
void dmstart(void* descriptor);
void dmlink(void* tail, void* next);
uint32_t dmpoll();
uint32_t dmpause();
void dccleaninva(const void* address);
void dcinva(const void* address);
void l2fetch(const void* address, uint64_t box);
void pause();
void syncht();

}  // namespace hexatile::platform::instructions
