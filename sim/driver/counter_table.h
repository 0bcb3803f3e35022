#pragma once

#include <array>
#include <cstdint>

#include "sim/control.h"

// The counters that the simulator adds to --stats. docs/reference/counters.md is generated from this table.
namespace hexatile::sim {

struct CounterInfo {
  const char* name;
  const char* meaning;
  uint64_t Counters::* field;  // null for the clock's time
};

inline constexpr auto kCounterTable = std::to_array<CounterInfo>({
    {"sim.dma_read_bytes", "read from DRAM by DMA", &Counters::dma_read_bytes},
    {"sim.cache_read_bytes", "cache lines that loads filled from DRAM", &Counters::cache_read_bytes},
    {"sim.hmx_tile_operations", "products of two tiles on HMX", &Counters::hmx_tile_operations},
    {"sim.flushed_bytes", "flushed or invalidated in the DSP's cache", &Counters::flushed_bytes},
    {"sim.mapped_bytes", "mapped into sessions", &Counters::mapped_bytes},
    {"clock.microseconds", "the modelled time of the model's work, on the emulator only", nullptr},
});

}  // namespace hexatile::sim
