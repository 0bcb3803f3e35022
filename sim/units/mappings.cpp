#include "sim/units/mappings.h"

#include <array>

#include "sim/units/cache.h"
#include "sim/units/hazards.h"
#include "sim/units/machine.h"
#include "sim/units/shadow.h"

namespace hexatile::sim::units {
namespace {

constexpr uint32_t kDspPageBytes = 4 * kKiB;
constexpr uint32_t kMaxMappings = 2048;
// Room for the largest address space and its guards.
constexpr uint32_t kSpaceBytes = 3456 * kMiB;
constexpr uint32_t kPages = kSpaceBytes / os::kPageBytes;

std::byte* space = nullptr;
uint64_t mapped_bytes = 0;
std::array<Mapping, kMaxMappings> mappings;
std::array<uint16_t, kPages> owners;  // 1 + the index of the mapping at each page, or 0

uint32_t pages_for(uint32_t bytes) { return ceil_div(bytes, os::kPageBytes) + 1; }

// First fit, so the space fragments as a real one would. Returns kPages if no gap is wide enough.
uint32_t find_gap(uint32_t pages) {
  for (uint32_t page = 1, run = 0; page < kPages; ++page) {
    run = owners[page] == 0 ? run + 1 : 0;
    if (run == pages) return page + 1 - pages;
  }
  return kPages;
}

void set_owner(const Mapping& mapping, uint16_t owner) {
  const auto first = static_cast<uint32_t>((mapping.data - space) / os::kPageBytes);
  for (uint32_t i = 0; i < pages_for(mapping.bytes); ++i) owners[first + i] = owner;
}

void attach(Mapping& mapping) {
  const int file = os::open_parents_file(mapping.fd);
  if (file < 0) fail("the simulator cannot open buffer {} through /proc", {mapping.fd});
  if (mapping.has_cache())
    mapping.dram = Dram(os::map_file(file, Dram::file_bytes(mapping.buffer_bytes)), mapping.buffer_bytes);
  if ((mapping.has_cache() && mapping.dram.file() == nullptr) ||
      !os::commit(mapping.data, mapping.bytes, mapping.has_cache() ? -1 : file)) {
    fail("the simulator's host has no room to map {} bytes", {mapping.bytes});
  }
  os::close(file);
  watch(address_of(mapping.data), mapping.bytes, mapping.has_cache());
}

}  // namespace

Mapping* map_buffer(int32_t fd, uint32_t bytes, uint32_t buffer_bytes, Sharing sharing) {
  if (space == nullptr) space = os::reserve(kSpaceBytes);
  if (space == nullptr) fail("the simulator cannot reserve the DSP's address space");
  bytes = round_up(bytes, kDspPageBytes);
  const uint32_t page = find_gap(pages_for(bytes));
  uint32_t index = 0;
  while (index < kMaxMappings && mappings[index].bytes != 0) ++index;
  if (mapped_bytes + bytes > setup.address_space_bytes || page == kPages || index == kMaxMappings)
    return nullptr;

  Mapping& mapping = mappings[index];
  mapping = {.data = space + size_t{page} * os::kPageBytes,
             .bytes = bytes,
             .buffer_bytes = buffer_bytes,
             .fd = fd,
             .sharing = sharing};
  attach(mapping);
  set_owner(mapping, index + 1);
  mapped_bytes += bytes;
  report->counters.mapped_bytes += bytes;
  ++report->live_mappings;
  return &mapping;
}

void unmap_buffer(Mapping& mapping) {
  if (const PendingAccess* pending =
          find_conflict({address_of(mapping.data), mapping.bytes}, Access::kWrite)) {
    fail("the buffer at {} was unmapped while {} still uses it", {mapping.data, pending->unit});
  }
  if (mapping.has_cache()) {
    cache::drop_mapping(mapping);
    os::unmap_file(mapping.dram.file(), Dram::file_bytes(mapping.buffer_bytes));
    watch(address_of(mapping.data), mapping.bytes, false);
  }
  os::decommit(mapping.data, mapping.bytes);
  set_owner(mapping, 0);
  mapped_bytes -= mapping.bytes;
  --report->live_mappings;
  mapping = {};
}

Mapping* find_mapping(uintptr_t address, uint64_t bytes) {
  if (!in_mapping_space(address)) return nullptr;
  const uint32_t owner = owners[(address - address_of(space)) / os::kPageBytes];
  if (owner == 0) return nullptr;
  Mapping& mapping = mappings[owner - 1];
  return mapping.offset_of(address) + bytes <= mapping.bytes ? &mapping : nullptr;
}

Mapping* find_mapping_of(int32_t fd) {
  for (Mapping& mapping : mappings) {
    if (mapping.fd == fd) return &mapping;
  }
  return nullptr;
}

bool in_mapping_space(uintptr_t address) {
  return space != nullptr && address - address_of(space) < kSpaceBytes;
}

}  // namespace hexatile::sim::units
