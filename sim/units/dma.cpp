// User DMA: an engine for each thread. A transfer happens all at once, when its thread polls for it, or
// earlier at random; under the clock, not before its time.
#include "sim/units/dma.h"

#include <algorithm>
#include <array>

#include "platform/hexagon/instructions.h"
#include "sim/clock/clock.h"
#include "sim/clock/dram.h"
#include "sim/units/cache.h"
#include "sim/units/crashes.h"
#include "sim/units/hazards.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"
#include "sim/units/vtcm.h"

namespace hexatile::sim::units::dma {
namespace {

constexpr uint32_t kDone = 1U << 31;
constexpr uint32_t kInOrder = 1U << 30;
constexpr uint32_t kBypassSource = 1U << 29;
constexpr uint32_t kBypassDestination = 1U << 28;
constexpr uint32_t kCompression = 3U << 26;
constexpr uint32_t kDepth = 64;
constexpr uint32_t kMaxRowBytes = 256 * kKiB;

using Words = std::array<uint32_t, 8>;

struct Job {
  uint32_t* descriptor;
  Words words;  // as they were when it was linked
  PendingAccess source;
  PendingAccess destination;
};

struct Engine {
  std::array<Job, kDepth> jobs;
  uint32_t linked;
  uint32_t completed;
  const void* released;
  uint64_t last_poll;  // in cycles

  bool idle() const { return linked == completed; }
};

std::array<Engine, kMaxThreads + 1> engines;

Engine& own_engine() { return engines[running().index]; }

uint32_t bits(uint32_t word, uint32_t high, uint32_t low) { return word >> low & ((2U << (high - low)) - 1); }

uint32_t word_count(const uint32_t* descriptor) { return bits(descriptor[1], 25, 24) == 0 ? 4 : 8; }

// A stride of 0 is the largest one.
uint32_t stride(uint32_t word, uint32_t high, uint32_t low) {
  return bits(word, high, low) != 0 ? bits(word, high, low) : 2U << (high - low);
}

void decode_2d(const Words& words, Region& source, Region& destination) {
  const uint32_t type = words[4];
  if (words[7] != 0) fail("a DMA descriptor has offsets, whose meaning is not documented");
  if (type == 0 && bits(words[1], 23, 0) == 0) {
    source.row_bytes = bits(words[5], 15, 0);
    source.rows = bits(words[5], 31, 16);
    source.stride = stride(words[6], 15, 0);
    destination.stride = stride(words[6], 31, 16);
  } else if ((type == 9 && setup.chip_version >= 75) || (type == 10 && setup.chip_version >= 81)) {
    source.row_bytes = bits(words[5], 23, 0);
    source.rows = bits(words[6], 7, 0) << 8 | bits(words[5], 31, 24);
    source.stride = stride(words[6], 31, 8);
    destination.stride = stride(words[1], 23, 0);
  } else {
    fail("a 2D DMA descriptor of type {} is malformed, or unknown to v{}", {type, setup.chip_version});
  }
}

void decode(const Words& words, Region& source, Region& destination) {
  const uint32_t size_code = bits(words[1], 25, 24);
  if ((words[1] & kDone) != 0) fail("a DMA descriptor was linked with its done bit set");
  if ((words[1] & kCompression) != 0 || size_code > 1) fail("a DMA descriptor sets reserved bits");
  source = {words[2], bits(words[1], 23, 0)};
  destination = {words[3]};
  if (size_code == 1) decode_2d(words, source, destination);
  destination.row_bytes = source.row_bytes;
  destination.rows = source.rows;
  if (source.row_bytes == 0 || source.rows == 0) fail("a DMA descriptor moves nothing");
  if (source.row_bytes > kMaxRowBytes)
    fail("a DMA row has {} bytes, and more than 256 KiB are not safe", {source.row_bytes});
  if (source.rows > 1 && destination.stride < source.row_bytes)
    fail("a DMA descriptor's destination rows overlap");
}

bool is_private(const Region& region) {
  const auto inside = [&](uintptr_t begin, uintptr_t end) {
    return region.address >= begin && region.address + region.extent() <= end;
  };
  return inside(program_memory.begin, program_memory.end) ||
         inside(running().device_stack.begin, running().device_stack.end);
}

void check_placement(const Region& region, bool bypasses) {
  if (vtcm::holds(region.address, region.extent()) ||
      find_mapping(region.address, region.extent()) != nullptr)
    return;
  vtcm::reject_overrun("DMA", region.address, region.extent());
  if (!is_private(region))
    fail("DMA covers {} bytes at {}, which are unmapped", {region.extent(), pointer_to(region.address)});
  if (bypasses)
    fail("bypassing DMA uses a stack or static at {}, which is cached", {pointer_to(region.address)});
}

// One end of a transfer.
struct Endpoint {
  Endpoint(const Region& region, bool bypass) : mapping(find_mapping(region.address)) {
    bypasses = bypass && mapping != nullptr && mapping->has_cache();
  }

  const Mapping* mapping;
  bool bypasses;
};

void move_row(const Endpoint& from, uintptr_t source, const Endpoint& to, uintptr_t destination,
              uint32_t bytes) {
  if (from.mapping != nullptr && !from.bypasses) cache::touch(*from.mapping, source, bytes, Access::kRead);
  if (to.mapping != nullptr && !to.bypasses) cache::touch(*to.mapping, destination, bytes, Access::kWrite);
  if (from.bypasses && to.bypasses) {
    static std::array<std::byte, 4096> staging;
    for (uint32_t done = 0; done < bytes; done += staging.size()) {
      const uint32_t chunk = bytes - done < staging.size() ? bytes - done : staging.size();
      cache::read_bypassing(*from.mapping, source + done, chunk, staging.data());
      cache::write_bypassing(*to.mapping, destination + done, chunk, staging.data());
    }
  } else if (from.bypasses) {
    cache::read_bypassing(*from.mapping, source, bytes, pointer_to(destination));
  } else if (to.bypasses) {
    cache::write_bypassing(*to.mapping, destination, bytes, pointer_to(source));
  } else {
    __builtin_memcpy(pointer_to(destination), pointer_to(source), bytes);
  }
}

void move(const Job& job) {
  const Region& source = job.source.region;
  const Region& destination = job.destination.region;
  const Endpoint from(source, (job.words[1] & kBypassSource) != 0);
  const Endpoint to(destination, (job.words[1] & kBypassDestination) != 0);
  for (uint32_t row = 0; row < source.rows; ++row) {
    move_row(from, source.row(row), to, destination.row(row), source.row_bytes);
    if (setup.faults.bad_dma != 0 && to.mapping == nullptr)
      __builtin_memset(pointer_to(destination.row(row)), 0x55, source.row_bytes);
  }
  const uint64_t bytes = uint64_t{source.rows} * source.row_bytes;
  // A transfer through the cache has counted the lines that it missed.
  if (from.mapping != nullptr && (from.bypasses || !from.mapping->has_cache()))
    report->counters.dma_read_bytes += bytes;
  if (to.mapping != nullptr) report->counters.dma_written_bytes += bytes;
}

Job& retire(Engine& engine) {
  Job& job = engine.jobs[engine.completed++ % kDepth];
  end_access(job.source);
  end_access(job.destination);
  return job;
}

void complete_oldest(Engine& engine) {
  const Job& job = retire(engine);
  move(job);
  if (setup.faults.drop_dma_wait == 0) {
    for (uint32_t i = 1; i < word_count(job.words.data()); ++i) {
      if (job.descriptor[i] != job.words[i])
        fail("the DMA descriptor at {} changed before it was done", {job.descriptor});
    }
    job.descriptor[1] |= kDone;
  }
  reset_idle_spins();
  crashes::on_dma_completion();
}

void enqueue(Engine& engine, uint32_t* descriptor) {
  if (address_of(descriptor) % 16 != 0)
    fail("misaligned DMA descriptor at {}: it needs 16 bytes", {descriptor});
  // The model's queue is finite. A thread that overfills it waits, so that no transfer is free.
  while (engine.linked - engine.completed == kDepth) {
    platform::instructions::dmpoll();
    yield_if_ahead();
  }
  Job& job = engine.jobs[engine.linked % kDepth];
  job = {.descriptor = descriptor,
         .source = {.access = Access::kRead, .engine = &engine, .unit = "DMA"},
         .destination = {.access = Access::kWrite, .engine = &engine, .unit = "DMA"}};
  __builtin_memcpy(job.words.data(), descriptor, word_count(descriptor) * sizeof(uint32_t));
  decode(job.words, job.source.region, job.destination.region);
  check_placement(job.source.region, (job.words[1] & kBypassSource) != 0);
  check_placement(job.destination.region, (job.words[1] & kBypassDestination) != 0);
  // Without the order bit, it may overlap earlier transfers of its own engine.
  for (const PendingAccess* end : {&job.source, &job.destination}) {
    const PendingAccess* earlier =
        (job.words[1] & kInOrder) == 0 ? find_conflict(end->region, end->access) : nullptr;
    if (earlier != nullptr && earlier->engine == &engine)
      fail("a DMA descriptor without the order bit depends on an unfinished transfer");
  }
  begin_access(job.source);
  begin_access(job.destination);
  ++engine.linked;
  const auto is_cached = [&](const PendingAccess& end, uint32_t bypass) {
    return (job.words[1] & bypass) == 0 && !vtcm::in_window(end.region.address);
  };
  clock::start_transfer(
      running().index,
      {job.source.region, job.destination.region, (job.words[1] & kInOrder) != 0,
       is_cached(job.source, kBypassSource) || is_cached(job.destination, kBypassDestination)});
  if (setup.faults.drop_dma_wait != 0) descriptor[1] |= kDone;
}

bool oldest_is_due(const Engine& engine) {
  return engine.linked - engine.completed > clock::unfinished_transfers(running().index);
}

// Fast-forwards the clock of a thread that polls in a tight loop, but never past the end of the transfer.
void skip_polling(Engine& engine) {
  constexpr uint32_t kTightLoopCycles = 40;
  constexpr uint32_t kMaxSkipCycles = 400;
  if (clock::now - engine.last_poll < kTightLoopCycles)
    clock::wait_until(std::min<double>(clock::earliest_finish(running().index), clock::now + kMaxSkipCycles));
  engine.last_poll = clock::now;
}

void enqueue_chain(Engine& engine, void* first) {
  clock::now += clock::kDmaInstructionCycles;
  if (engine.released != first) fail("the DMA descriptor at {} was not published with release", {first});
  engine.released = nullptr;
  for (auto* next = static_cast<uint32_t*>(first); next != nullptr;
       next = reinterpret_cast<uint32_t*>(uintptr_t{next[0]})) {
    enqueue(engine, next);
  }
  while (oldest_is_due(engine) && completes_early()) complete_oldest(engine);
}

}  // namespace

bool busy() { return !own_engine().idle(); }

}  // namespace hexatile::sim::units::dma

namespace hexatile::platform::instructions {

using namespace sim::units;
using namespace sim::units::dma;
namespace clock = sim::clock;

void release(const void* descriptor) { own_engine().released = descriptor; }

void dmstart(void* descriptor) {
  if (busy()) fail("dmstart on a DMA engine that is still running");
  enqueue_chain(own_engine(), descriptor);
}

void dmlink(void* tail, void* next) {
  Engine& engine = own_engine();
  if (busy() && engine.jobs[(engine.linked - 1) % kDepth].descriptor != tail) {
    fail("dmlink to {}, which is not the tail of this thread's chain", {tail});
  }
  *static_cast<uint32_t*>(tail) = static_cast<uint32_t>(address_of(next));
  enqueue_chain(engine, next);
}

uint32_t dmpoll() {
  clock::now += clock::kDmaInstructionCycles;
  if (!clock::is_running() && random_below(4) == 0) yield();
  if (oldest_is_due(own_engine())) {
    complete_oldest(own_engine());
  } else if (busy()) {
    skip_polling(own_engine());
  }
  return busy() ? kDmaRunning : kDmaIdle;
}

uint32_t dmpause() {
  const uint32_t status = busy() ? kDmaRunning : kDmaIdle;
  while (busy()) retire(own_engine());
  clock::cancel_transfers(running().index);
  return status;
}

}  // namespace hexatile::platform::instructions
