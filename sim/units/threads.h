#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/os.h"

// The DSP's threads are coroutines on one thread of the host. The next to run is the one furthest behind on
// the clock or, without the clock, a seeded random one. So a run repeats exactly, and the models need no
// locks.
namespace hexatile::sim::units {

inline constexpr uint32_t kMaxThreads = os::kStacks - 1;
inline constexpr uint32_t kBootThread = kMaxThreads;  // the index of the thread on which the process begins

struct Thread {
  enum class State : uint8_t { kFree, kReady, kBlocked, kExited };

  State state = State::kFree;
  bool holds_hvx = false;
  bool urgent = false;  // woken by the host or a time-out: it runs next, and uses no random number
  uint32_t index = 0;
  std::array<char, 17> name{};
  void (*entry)(void*) = nullptr;
  void* argument = nullptr;

  const void* awaited = nullptr;
  uint64_t deadline_us = os::kForever;

  std::byte* stack = nullptr;  // above its guard
  uint32_t stack_bytes = 0;
  uint32_t declared_stack_bytes = 0;
  Interval device_stack;  // where device code runs: `stack`, or the emulator's guest stack

  uint64_t cycles = 0;  // its clock, while it is not running
};

Thread& running();
Thread* thread_at(uint32_t index);

// Null if there are too many. A thread that returns from `entry` has exited.
Thread* create_thread(const char* name, uint32_t stack_bytes, void (*entry)(void*), void* argument);
[[noreturn]] void exit_thread();
void set_hvx_lock(bool held);

// Runs the threads. `doorbell` is a futex that the host increments after each message.
[[noreturn]] void run_threads(uint32_t* doorbell);

void yield();
// Yields if the clock's slice has ended.
void yield_if_ahead();
// Advances the running thread's clock to the time at which a message from the host arrives.
void receive_from_host(uint64_t sent_ns);
// Call it once for each answer to the host. It returns the timestamp, which does not advance before
// start_host_time(), which leaves the self-test and loading out.
uint64_t answer_host();
void start_host_time();
// Yields from a spin loop. If all threads only spin, the process sleeps.
void spin();
// Tells spin() that work is advancing.
void reset_idle_spins();

// Blocks until wake(key). False once the deadline has passed.
bool block_on(const void* key, uint64_t deadline_us = os::kForever);
// Blocks until the doorbell rings.
bool await_host(uint64_t deadline_us = os::kForever);
// Returns how many woke.
uint32_t wake(const void* key, uint32_t max_count = kMaxThreads);

// The thread whose stack has overflowed if `address` faults, or null.
const Thread* overflowed_at(uintptr_t address);

}  // namespace hexatile::sim::units
