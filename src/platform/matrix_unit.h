#pragma once

#include <cstdint>

// What the thread that issues HMX instructions needs of the system. The host has no such unit.
namespace hexatile::platform {

// The lock belongs to the calling thread.
bool acquire_matrix_unit(uint32_t resource_context);
void release_matrix_unit(uint32_t resource_context);

// Waits until other threads can see what this one's HVX and HMX instructions stored.
void finish_stores();

}  // namespace hexatile::platform
