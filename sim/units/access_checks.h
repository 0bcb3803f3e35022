#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/units/hazards.h"

// The rules for device code's own loads and stores: cache coherence, and no race with DMA or HMX.
namespace hexatile::sim::units {

void check_access(uintptr_t address, size_t bytes, Access access);
// For one scalar instruction, which must also be aligned.
void check_scalar_access(uintptr_t address, uint32_t bytes, Access access);

}  // namespace hexatile::sim::units
