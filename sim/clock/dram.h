#pragma once

#include <cstdint>

#include "sim/units/hazards.h"

// DRAM's bandwidth, which the busy DMA engines share equally and L2's traffic takes from.
namespace hexatile::sim::clock {

struct DmaTransfer {
  platform::model::Box source;
  platform::model::Box destination;
  bool is_ordered;  // it starts only once the one before has ended
  bool is_cached;   // it passes through L2
};

// Engines are numbered as their threads are, and finish their transfers in turn.
void start_transfer(uint32_t engine, const DmaTransfer& transfer);
// How many of the engine's transfers have yet to finish.
uint32_t unfinished_transfers(uint32_t engine);
// The soonest that its oldest one can finish.
double earliest_finish(uint32_t engine);
void cancel_transfers(uint32_t engine);

void take_dram_bandwidth(uint32_t bytes);

}  // namespace hexatile::sim::clock
