#pragma once

#include <cstdint>

// HMX's state. Its instructions are those of platform/hmx.h; they queue up, and take effect at syncht, or
// earlier at random.
namespace hexatile::platform::model::hmx {

void set_powered(bool powered);
// False if another thread has the lock.
bool lock();
void unlock();
bool is_locked();
bool locked_by_running_thread();

// Completes what the running thread has issued.
void synchronise();
// A scalar load by the issuing thread waits for HMX's store. Nothing says that a vector load does.
void before_scalar_load(uintptr_t address, uint32_t bytes);

// The other way to read the accumulator: cvt.hf = acc(control), then mxmem(tile, mask) = cvt.
inline constexpr uint32_t kKeepAccumulator = 1;
inline constexpr uint32_t kKeepSign = 2;  // without it, negative results become zero
void convert(uint32_t control);
void store_converted(void* tile, uint32_t mask);

}  // namespace hexatile::platform::model::hmx
