#pragma once

#include <cstdint>

// The scalar instructions that no compiler emits by itself.
namespace hexatile::platform::instructions {

// Bits 1:0 of what dmpoll() and dmpause() return.
enum DmaStatus : uint32_t { kDmaIdle, kDmaRunning, kDmaError };

// 73, 75, ... Not inline, so that one build of the scalar code serves every library.
uint32_t hexagon_version();

// Publishes a descriptor, and this thread's earlier stores, to the DMA engine.
inline void release(const void* descriptor) { asm volatile("release(%0):at" : : "r"(descriptor) : "memory"); }

// Starts a chain on this thread's engine, which must be idle.
inline void dmstart(void* descriptor) { asm volatile("dmstart(%0)" : : "r"(descriptor) : "memory"); }

// Makes `next` follow `tail`. An idle engine starts at `next`.
inline void dmlink(void* tail, void* next) {
  asm volatile("dmlink(%0, %1)" : : "r"(tail), "r"(next) : "memory");
}

inline uint32_t dmpoll() {
  uint32_t status = 0;
  asm volatile("%0 = dmpoll" : "=r"(status) : : "memory");
  return status;
}

// Stops the engine and clears its error.
inline uint32_t dmpause() {
  uint32_t status = 0;
  asm volatile("%0 = dmpause" : "=r"(status) : : "memory");
  return status;
}

// Drop one cache line, with and without writing it back.
inline void dccleaninva(const void* address) { asm volatile("dccleaninva(%0)" : : "r"(address) : "memory"); }
inline void dcinva(const void* address) { asm volatile("dcinva(%0)" : : "r"(address) : "memory"); }

// Starts fetching a box into L2: bits 47:32 hold its stride, 31:16 its width in bytes, 15:0 its height.
inline void l2fetch(const void* address, uint64_t box) {
  asm volatile("l2fetch(%0, %1)" : : "r"(address), "r"(box));
}

// Leaves the core to the other hardware threads for some tens of cycles.
inline void pause() { asm volatile("pause(#32)" : : : "memory"); }

// A few hundred microseconds: workers stay awake from one command to the next.
inline constexpr uint32_t kPausesBeforeSleep = 8192;

// Waits for this thread's outstanding memory operations.
inline void syncht() { asm volatile("syncht" : : : "memory"); }

}  // namespace hexatile::platform::instructions
