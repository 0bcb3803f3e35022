#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/units/dram.h"

// The driver buffers in this DSP's address space. Each is followed by a guard.
namespace hexatile::sim::units {

struct Mapping {
  std::byte* data = nullptr;  // where device code sees it; the data cache, unless it is coherent
  uint32_t bytes = 0;         // whole 4 KiB pages; 0 for a free record
  uint32_t buffer_bytes = 0;
  int32_t fd = -1;
  Sharing sharing = Sharing::kCoherent;
  Dram dram;

  bool has_cache() const { return sharing != Sharing::kCoherent; }
  uint32_t offset_of(uintptr_t address) const {
    return static_cast<uint32_t>(address - reinterpret_cast<uintptr_t>(data));
  }
};

// Maps the first `bytes` of the host's buffer `fd`. Null when address space has run out.
Mapping* map_buffer(int32_t fd, uint32_t bytes, uint32_t buffer_bytes, Sharing sharing);
void unmap_buffer(Mapping& mapping);

// The mapping that holds all of the range, or null.
Mapping* find_mapping(uintptr_t address, uint64_t bytes = 1);
Mapping* find_mapping_of(int32_t fd);
// Whether the address is where mappings go, mapped or not.
bool in_mapping_space(uintptr_t address);

}  // namespace hexatile::sim::units
