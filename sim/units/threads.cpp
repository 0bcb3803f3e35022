#include "sim/units/threads.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "base/sizes.h"
#include "sim/clock/clock.h"
#include "sim/units/hvx/state.h"
#include "sim/units/machine.h"

namespace hexatile::sim::units {
namespace {

using State = Thread::State;

constexpr uint32_t kGuardBytes = 256 * kKiB;
constexpr uint32_t kIdleSpins = 4096;
constexpr uint32_t kSleepMicroseconds = 500;

std::array<Thread, kMaxThreads> threads;
uint32_t thread_count = 0;  // slots ever used
Thread boot{.index = kBootThread, .name = {"boot"}};
Thread* current = &boot;

uint32_t* host_doorbell = nullptr;
uint32_t last_doorbell = 0;
uint32_t idle_spins = 0;

uint32_t unanswered = 0;  // of the host's messages
uint64_t last_sent_ns = 0;
std::optional<double> host_epoch;  // this session's cycles at the host's time 0

double cycles_to_arrival() {
  return clock::cycles_in(static_cast<double>(last_sent_ns) / 1000 + kRoundTripMicroseconds);
}

// Native stack frames are larger than Hexagon's, so only the emulator enforces a stack's declared size.
uint32_t real_stack_bytes(uint32_t declared) { return kMiB + round_up(declared, os::kPageBytes); }

// Readies the threads whose wait is over. Deadlines are in the host's real time, so a wait costs no cycles.
// Returns the time until the next deadline.
uint64_t wake_due_threads() {
  const uint32_t ring = __atomic_load_n(host_doorbell, __ATOMIC_ACQUIRE);
  const bool rang = std::exchange(last_doorbell, ring) != ring;
  uint64_t now = 0;
  uint64_t soonest = os::kForever;
  for (uint32_t i = 0; i < thread_count; ++i) {
    Thread& thread = threads[i];
    if (thread.state != State::kBlocked) continue;
    if (rang && thread.awaited == host_doorbell) {
      thread.awaited = nullptr;
      thread.state = State::kReady;
      thread.urgent = true;
      continue;
    }
    if (thread.deadline_us == os::kForever) continue;
    if (now == 0) now = os::now_us();
    if (thread.deadline_us <= now) {
      thread.state = State::kReady;
      thread.urgent = true;
    } else if (thread.deadline_us - now < soonest) {
      soonest = thread.deadline_us - now;
    }
  }
  return soonest;
}

Thread& earliest_thread(std::span<Thread*> ready) {
  std::swap(ready[0], *std::ranges::min_element(ready, {}, &Thread::cycles));
  // Even a thread that runs alone yields periodically, to check for the host's messages.
  uint64_t next = ready[0]->cycles + 10 * clock::kSliceCycles;
  for (const Thread* other : ready.subspan(1)) next = std::min(next, other->cycles);
  // With a seed, the threads interleave differently from one seed to the next.
  clock::slice_end =
      next + (setup.faults.seed != 0 ? random_below(2 * clock::kSliceCycles) : clock::kSliceCycles);
  return *ready[0];
}

Thread& choose_thread() {
  for (;;) {
    const uint64_t timeout_us = wake_due_threads();
    std::array<Thread*, kMaxThreads> ready;
    uint32_t count = 0;
    for (uint32_t i = 0; i < thread_count; ++i) {
      if (std::exchange(threads[i].urgent, false)) {
        clock::slice_end = 0;
        return threads[i];
      }
      if (threads[i].state == State::kReady) ready[count++] = &threads[i];
    }
    if (count != 0 && clock::is_running()) return earliest_thread({ready.data(), count});
    if (count != 0) return *ready[count == 1 ? 0 : random_below(count)];
    os::wait(host_doorbell, last_doorbell, timeout_us);
  }
}

void enter_thread() {
  current->entry(current->argument);
  exit_thread();
}

bool allocate_stack(Thread& thread, uint32_t bytes) {
  if (thread.stack_bytes >= bytes) return true;
  const uint32_t whole_pages = round_up(bytes, os::kPageBytes);
  std::byte* guard = os::reserve(kGuardBytes + whole_pages);
  if (guard == nullptr || !os::commit(guard + kGuardBytes, whole_pages)) return false;
  thread.stack = guard + kGuardBytes;
  thread.stack_bytes = whole_pages;
  return true;
}

}  // namespace

bool vector_unit_held = false;

Thread& running() { return *current; }

Thread* thread_at(uint32_t index) {
  return index < thread_count && threads[index].state != State::kFree ? &threads[index] : nullptr;
}

Thread* create_thread(const char* name, uint32_t stack_bytes, void (*entry)(void*), void* argument) {
  uint32_t index = 0;
  while (thread_at(index) != nullptr) ++index;
  const uint32_t bytes = real_stack_bytes(stack_bytes);
  if (index == kMaxThreads || !allocate_stack(threads[index], bytes)) return nullptr;
  if (index == thread_count) ++thread_count;
  Thread& thread = threads[index];
  thread = {.state = State::kReady,
            // Firmware without the lock gives a context to whoever needs one.
            .holds_hvx = setup.faults.lacks("qurt_hvx_lock") || setup.faults.lacks("qurt_hvx_unlock"),
            .index = index,
            .entry = entry,
            .argument = argument,
            .stack = thread.stack,
            .stack_bytes = thread.stack_bytes,
            .declared_stack_bytes = stack_bytes,
            .device_stack = {static_cast<uint32_t>(address_of(thread.stack)),
                             static_cast<uint32_t>(address_of(thread.stack) + thread.stack_bytes)},
            .cycles = clock::now + clock::kWakeUpCycles};
  for (uint32_t i = 0; i + 1 < thread.name.size() && name[i] != 0; ++i) thread.name[i] = name[i];
  os::prepare_stack(index, thread.stack, bytes, enter_thread);
  return &thread;
}

void exit_thread() {
  current->state = State::kExited;
  wake(current);
  for (;;) yield();
}

void set_hvx_lock(bool held) { vector_unit_held = current->holds_hvx = held; }

void run_threads(uint32_t* doorbell) {
  host_doorbell = doorbell;
  for (;;) yield();
}

void yield() {
  Thread& previous = *current;
  previous.cycles = clock::now;
  current = &choose_thread();
  clock::now = current->cycles;
  vector_unit_held = current->holds_hvx;
  if (current != &previous) os::switch_stack(previous.index, current->index);
}

void yield_if_ahead() {
  if (clock::now > clock::slice_end) yield();
}

// The host's real speed is not modelled: a message arrives one round trip after the last answer that it had
// seen.
void receive_from_host(uint64_t sent_ns) {
  if (!clock::is_running()) return;
  last_sent_ns = sent_ns;
  clock::wait_until(host_epoch ? *host_epoch + cycles_to_arrival()
                               : clock::now + clock::cycles_in(kRoundTripMicroseconds));
  // If the DSP was idle, rewind the threads that kept spinning while the real host was busy.
  if (unanswered++ != 0) return;
  for (Thread& thread : threads) {
    if (thread.state == State::kReady) thread.cycles = std::min(thread.cycles, clock::now);
  }
}

void start_host_time() {
  if (clock::is_running() && !host_epoch) host_epoch = static_cast<double>(clock::now) - cycles_to_arrival();
}

uint64_t answer_host() {
  if (unanswered != 0) --unanswered;
  return host_epoch ? static_cast<uint64_t>(
                          1000 * clock::microseconds(static_cast<double>(clock::now) - *host_epoch))
                    : last_sent_ns;
}

void spin() {
  if (++idle_spins == kIdleSpins) {
    idle_spins = kIdleSpins - kIdleSpins / 16;
    os::wait(host_doorbell, last_doorbell, kSleepMicroseconds);
  }
  yield();
}

void reset_idle_spins() { idle_spins = 0; }

bool block_on(const void* key, uint64_t deadline_us) {
  current->state = State::kBlocked;
  current->awaited = key;
  current->deadline_us = deadline_us;
  yield();
  return current->awaited != key;
}

bool await_host(uint64_t deadline_us) { return block_on(host_doorbell, deadline_us); }

uint32_t wake(const void* key, uint32_t max_count) {
  uint32_t woken = 0;
  for (uint32_t i = 0; i < thread_count && woken < max_count; ++i) {
    if (threads[i].state != State::kBlocked || threads[i].awaited != key) continue;
    threads[i].state = State::kReady;
    threads[i].awaited = nullptr;
    threads[i].cycles = clock::now + clock::kWakeUpCycles;
    clock::slice_end = std::min(clock::slice_end, threads[i].cycles);
    ++woken;
    reset_idle_spins();
  }
  return woken;
}

const Thread* overflowed_at(uintptr_t address) {
  return address_of(current->stack) - address - 1 < kGuardBytes && current != &boot ? current : nullptr;
}

}  // namespace hexatile::sim::units
