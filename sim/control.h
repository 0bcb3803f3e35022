#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// What the simulator's stand-in driver exports beyond libcdsprpc's own functions.
namespace hexatile::sim {

// kQemu is another name for kEmulator.
enum class Engine : uint32_t { kNative, kQemu, kEmulator };

struct Config {
  const char* chip;    // a name from chips.h
  const char* faults;  // a --sim-fault list
  Engine engine;
  const char* program = nullptr;  // the path of a device program to run instead of ours
};

// What simulated DSPs have done. Every field is a uint64_t that only grows.
struct Counters {
  uint64_t dma_read_bytes;  // from DRAM
  uint64_t dma_written_bytes;
  uint64_t cache_read_bytes;  // lines that loads filled from DRAM
  uint64_t hmx_tile_operations;
  uint64_t hmx_tile_stores;
  uint64_t flushed_bytes;  // a whole-cache operation counts as L2's size
  uint64_t mapped_bytes;
  uint64_t power_votes;    // accepted
  uint64_t vtcm_releases;  // in answer to another client's request
  std::array<uint64_t, 16> reserved;
};

// The objects that exist now, then totals since hexatile_sim_configure().
struct Statistics : Counters {
  uint64_t handles;
  uint64_t processes;
  uint64_t queues;
  uint64_t buffers;
  uint64_t buffer_bytes;
  uint64_t mappings;      // by fastrpc_mmap
  uint64_t dsp_mappings;  // by HAP_mmap, in live sessions

  uint64_t opens;
  uint64_t invokes;
  uint64_t packets;
  uint64_t violations;
  uint64_t host_flushed_bytes;
};

enum HostCacheOp : uint32_t { kHostFlush = 1, kHostInvalidate = 2 };  // or both

}  // namespace hexatile::sim

#pragma GCC visibility push(default)
extern "C" {

// Call it before any driver function. Returns null, or an error message. Repeating the current configuration
// changes nothing; another one is refused while a session is open.
const char* hexatile_sim_configure(const hexatile::sim::Config* config) noexcept;
// Forgets the configuration, the totals, the violation, and which crashes have happened. For tests.
void hexatile_sim_reset() noexcept;

// dlsym for the driver: null for the functions that a fault takes away.
void* hexatile_sim_symbol(const char* name) noexcept;

// The first rule that either side broke since the configuration, or null. It is also written to standard
// error. A host must not recover from a failure while this is set: it is a bug, not a fault.
const char* hexatile_sim_violation() noexcept;

void hexatile_sim_census(hexatile::sim::Statistics* statistics) noexcept;

// Stands in for the CPU's own cache instructions (dc cvac, dc civac) on driver memory.
void hexatile_sim_host_cache(const void* data, size_t bytes, uint32_t operations) noexcept;
}
#pragma GCC visibility pop
