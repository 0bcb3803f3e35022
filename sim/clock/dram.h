#pragma once

#include <cstdint>

#include "sim/units/hazards.h"

// DRAM's bandwidth. L2 traffic goes first, and the busy DMA engines share the rest equally.
namespace hexatile::sim::clock {

struct DmaTransfer {
  units::Region source;
  units::Region destination;
  bool is_ordered;  // it starts only once the one before has ended
  bool is_cached;   // it passes through L2
};

// An engine has the index of its thread, and finishes its transfers in order.
void start_transfer(uint32_t engine, const DmaTransfer& transfer);
// How many of the engine's transfers have yet to finish.
uint32_t unfinished_transfers(uint32_t engine);
// A lower bound on the time at which the engine's oldest transfer finishes.
double earliest_finish(uint32_t engine);
void cancel_transfers(uint32_t engine);

void take_dram_bandwidth(uint32_t bytes);

}  // namespace hexatile::sim::clock
