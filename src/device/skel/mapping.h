#pragma once

#include <cstdint>

#include "wire/program.h"

namespace hexatile::device::skel {

// Maps a buffer that the host has passed to fastrpc_mmap. Null data on failure.
wire::Memory map_buffer(int32_t fd, uint32_t bytes);
// Flush and invalidate the buffer's cache lines first.
void unmap_buffer(wire::Memory& memory);

}  // namespace hexatile::device::skel
