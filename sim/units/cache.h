#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/units/hazards.h"
#include "sim/units/mappings.h"

// The DSP's data cache over mapped buffers. It models the worst case for coherence: it never evicts, so a
// line stays dirty or stale until code flushes or invalidates it. Ranges must lie inside their mapping.
namespace hexatile::sim::units::cache {

// Fills the lines of mapping.data that a load or store is about to use, and fails if one is stale.
void touch(const Mapping& mapping, uintptr_t address, uint32_t bytes, Access access);
void prefetch(const Mapping& mapping, uintptr_t address, uint32_t bytes);

// DMA that bypasses the cache. These fail on a dirty line.
void read_bypassing(const Mapping& mapping, uintptr_t address, uint32_t bytes, std::byte* destination);
void write_bypassing(const Mapping& mapping, uintptr_t address, uint32_t bytes, const std::byte* source);

enum Maintenance : uint32_t { kFlush = 1, kInvalidate = 2 };  // or both
// Takes any address: VTCM has no cache, and the program's own memory is not modelled.
void maintain(uintptr_t address, uint32_t bytes, uint32_t maintenance);
void maintain_line(uintptr_t address, uint32_t maintenance);
void maintain_all(uint32_t maintenance);

// Writes back about half of the dirty lines, as evictions before a crash might have.
void evict_at_random();
// Call it before an unmap. It fails if a line is dirty.
void drop_mapping(const Mapping& mapping);

}  // namespace hexatile::sim::units::cache
