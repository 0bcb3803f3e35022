#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/units/hazards.h"
#include "sim/units/mappings.h"

// The DSP's data cache over mapped buffers. It is the worst that silicon could be: it never evicts, so a
// line stays dirty or stale until code says otherwise. Ranges must lie inside their mapping.
namespace hexatile::platform::model::cache {

// Readies mapping.data for a load or store.
void touch(const Mapping& mapping, uintptr_t address, uint32_t bytes, Access access);
void prefetch(const Mapping& mapping, uintptr_t address, uint32_t bytes);

// What bypassing DMA does.
void read_past(const Mapping& mapping, uintptr_t address, uint32_t bytes, std::byte* destination);
void write_past(const Mapping& mapping, uintptr_t address, uint32_t bytes, const std::byte* source);

enum Maintenance : uint32_t { kFlush = 1, kInvalidate = 2 };  // or both
// Takes any address: VTCM has no cache, and the program's own memory is not modelled.
void maintain(uintptr_t address, uint32_t bytes, uint32_t maintenance);
void maintain_line(uintptr_t address, uint32_t maintenance);
void maintain_all(uint32_t maintenance);

// Writes back about half of the dirty lines, as evictions before a crash might have.
void evict_at_random();
// The mapping is going away.
void forget(const Mapping& mapping);

}  // namespace hexatile::platform::model::cache
