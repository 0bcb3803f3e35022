// Threads, futexes, the HVX lock and cache maintenance.
#include "sim/clock/caches.h"
#include "sim/firmware/firmware.h"
#include "sim/units/cache.h"
#include "sim/units/dma.h"
#include "sim/units/hmx_unit.h"
#include "sim/units/threads.h"

namespace hexatile::platform {
namespace {

using namespace sim::units;
using sim::firmware::require_import;
namespace clock = sim::clock;

constexpr int kError = -1;
constexpr uint32_t kFirstThreadId = 0x100;

struct Start {
  void (*entry)(void*);
  void* argument;
  const std::byte* stack;  // the creator's; the native engine checks it, but runs on a guarded one
  int status;
};
std::array<Start, kMaxThreads> starts;
uint32_t locked_units = 0;

void run_thread(void* /*unused*/) {
  const Start& start = starts[running().index];
  start.entry(start.argument);
  fail("a QuRT thread returned instead of calling qurt_thread_exit");
}

void check_stack(const QurtThreadAttributes& attributes) {
  const auto* stack = static_cast<const std::byte*>(attributes.stack);
  if (stack == nullptr || address_of(stack) % 8 != 0 || attributes.stack_bytes < kKiB) {
    fail("a thread needs an 8-byte aligned stack of its own");
  }
  for (uint32_t i = 0; i < kMaxThreads; ++i) {
    const Thread* other = thread_at(i);
    if (other == nullptr || starts[i].stack == nullptr) continue;
    if (stack < starts[i].stack + other->declared_stack_bytes &&
        starts[i].stack < stack + attributes.stack_bytes) {
      fail("a new thread's stack overlaps that of {}", {other->name.data()});
    }
  }
}

}  // namespace

int qurt_thread_create(uint32_t* id, QurtThreadAttributes* attributes, void (*entry)(void*), void* argument) {
  check_stack(*attributes);
  if (attributes->priority == 0 || attributes->priority > 254) return kError;
  const Thread* thread = create_thread(attributes->name.data(), attributes->stack_bytes, run_thread, nullptr);
  if (thread == nullptr) return kError;
  starts[thread->index] = {entry, argument, static_cast<const std::byte*>(attributes->stack)};
  *id = kFirstThreadId + thread->index;
  yield();
  return 0;
}

int qurt_thread_join(uint32_t id, int* status) {
  Thread* thread = thread_at(id - kFirstThreadId);
  if (thread == nullptr) return kError;
  while (thread->state != Thread::State::kExited) block_on(thread);
  *status = starts[thread->index].status;
  starts[thread->index] = {};
  thread->state = Thread::State::kFree;
  return 0;
}

void qurt_thread_exit(int status) {
  if (dma::busy()) fail("a thread exited while its DMA engine was running");
  if (hmx::locked_by_running_thread()) fail("a thread exited with the HMX lock");
  if (running().holds_hvx && firmware_has("qurt_hvx_lock") && firmware_has("qurt_hvx_unlock")) {
    fail("a thread exited with the HVX lock");
  }
  starts[running().index].status = status;
  exit_thread();
}

int qurt_futex_wait(void* word, int expected) {
  require_import(__func__);
  clock::now += clock::kSystemCallCycles;
  if (*static_cast<int*>(word) != expected) return kError;
  block_on(word);
  return 0;
}

int qurt_futex_wake(void* word, int count) {
  require_import(__func__);
  clock::now += clock::kSystemCallCycles;
  const uint32_t woken = wake(word, count);
  if (!clock::is_running() && random_below(2) == 0) yield();
  return static_cast<int>(woken);
}

void qurt_sleep(uint64_t microseconds) {
  require_import(__func__);
  if (clock::is_running()) {
    clock::now += static_cast<uint64_t>(clock::cycles_in(static_cast<double>(microseconds)));
    return spin();
  }
  block_on(&running().deadline_us, os::now_us() + microseconds);
}

int qurt_hvx_lock(int mode) {
  require_import(__func__);
  if (mode != kHvxMode128Bytes || running().holds_hvx) return kError;
  // The real call waits for a context, for ever if need be.
  const uint64_t deadline = os::now_us() + 1'000'000;
  while (locked_units == setup.hvx_units) {
    if (!block_on(&locked_units, deadline))
      fail("more threads want HVX than its {} contexts", {setup.hvx_units});
  }
  ++locked_units;
  set_hvx_lock(true);
  return 0;
}

int qurt_hvx_unlock() {
  require_import(__func__);
  if (!running().holds_hvx) fail("HVX was unlocked by a thread that does not hold the HVX lock");
  --locked_units;
  set_hvx_lock(false);
  wake(&locked_units);
  return 0;
}

int qurt_hvx_get_units() {
  require_import(__func__);
  return static_cast<int>(setup.hvx_units << 8);
}

int qurt_mem_cache_clean(uintptr_t address, uint32_t bytes, QurtCacheOp op, QurtCache which) {
  constexpr uint32_t kBoth = cache::kFlush | cache::kInvalidate;
  constexpr std::array<uint32_t, 5> kMaintenanceOf{cache::kFlush, cache::kInvalidate, kBoth, cache::kFlush,
                                                   kBoth};
  if (op < 0 || op > kCacheFlushInvalidateAll) return kError;
  if (which != kDataCache) return 0;
  clock::now += clock::kSystemCallCycles;
  if (op >= kCacheFlushAll) {
    cache::maintain_all(kMaintenanceOf[op]);
  } else if (bytes != 0) {
    cache::maintain(address, bytes, kMaintenanceOf[op]);
  }
  clock::drain_write_backs();
  return 0;
}

}  // namespace hexatile::platform

const std::byte* hexatile::sim::firmware::declared_stack() {
  return platform::starts[units::running().index].stack;
}
