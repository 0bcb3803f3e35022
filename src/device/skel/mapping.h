#pragma once

#include <cstdint>

#include "wire/program.h"

namespace hexatile::device::skel {

// Gives an address to a buffer that the host has registered with the driver. Null data on failure.
wire::Memory map_buffer(int32_t fd, uint32_t bytes);
// Its lines must have left the cache.
void unmap_buffer(wire::Memory& memory);

}  // namespace hexatile::device::skel
