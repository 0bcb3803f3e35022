// The scalar instructions of hexagon/instructions.h, DMA's aside.
#include "platform/hexagon/instructions.h"

#include "sim/clock/caches.h"
#include "sim/units/cache.h"
#include "sim/units/hmx_unit.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"

namespace hexatile::platform::instructions {

using namespace sim::units;

uint32_t hexagon_version() { return setup.library_version; }

void dccleaninva(const void* address) {
  cache::maintain_line(address_of(address), cache::kFlush | cache::kInvalidate);
}
void dcinva(const void* address) { cache::maintain_line(address_of(address), cache::kInvalidate); }

void l2fetch(const void* address, uint64_t box) {
  const Region rows{address_of(address), static_cast<uint16_t>(box >> 16), static_cast<uint16_t>(box),
                    static_cast<uint16_t>(box >> 32)};
  sim::clock::prefetch_to_l2(rows);
  if (rows.row_bytes == 0 || rows.rows == 0 || !in_mapping_space(rows.address)) return;
  const Mapping* mapping = find_mapping(rows.address, rows.extent());
  if (mapping == nullptr) fail("l2fetch covers {} bytes at {}, which are unmapped", {rows.extent(), address});
  for (uint32_t row = 0; row < rows.rows; ++row) cache::prefetch(*mapping, rows.row(row), rows.row_bytes);
}

void pause() { spin(); }

void syncht() {
  sim::clock::now += sim::clock::kAtomicCycles;
  hmx::synchronise();
  sim::clock::drain_write_backs();
}

}  // namespace hexatile::platform::instructions
