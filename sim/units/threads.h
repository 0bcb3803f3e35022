#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/os.h"

// The DSP's threads are coroutines on one thread of the host. The next to run is the one furthest behind on
// the clock or, without the clock, a seeded random one. So a run repeats exactly, and the models need no
// locks.
namespace hexatile::platform::model {

inline constexpr uint32_t kMaxThreads = os::kStacks - 1;

struct Thread {
  enum class State : uint8_t { kFree, kReady, kBlocked, kExited };

  State state = State::kFree;
  bool holds_hvx = false;
  bool urgent = false;  // woken from outside, so it goes next and leaves the seeded order alone
  uint32_t index = 0;
  std::array<char, 17> name{};
  void (*entry)(void*) = nullptr;
  void* argument = nullptr;

  const void* awaited = nullptr;
  uint64_t deadline_us = os::kForever;

  std::byte* stack = nullptr;  // above its guard
  uint32_t stack_bytes = 0;
  uint32_t declared_stack_bytes = 0;
  Interval device_stack;  // the one that device code runs on: the same, except in the emulator

  uint64_t cycles = 0;  // its clock, while it is not running
};

Thread& running();
Thread* thread_at(uint32_t index);

// Null if there are too many. A thread that returns from `entry` has exited.
Thread* create_thread(const char* name, uint32_t stack_bytes, void (*entry)(void*), void* argument);
[[noreturn]] void exit_thread();
void set_hvx_lock(bool held);

// Runs the threads. `doorbell` is a futex that the host changes when it has news.
[[noreturn]] void run_threads(uint32_t* doorbell);

void yield();
// Yields if the clock's slice has ended.
void yield_if_ahead();
// Moves the running thread on to the time at which a message from the host arrives.
void receive_from_host(uint64_t sent_ns);
// The time to stamp on an answer to the host. It stands still until model work starts it, which leaves the
// self-test and loading out.
uint64_t host_time_ns();
void start_host_time();
// Yields for a thread that has nothing to do. When none has, the process naps.
void spin();
// Tells spin() that work is advancing.
void note_progress();

// Blocks until wake(key). False once the deadline has passed.
bool block_on(const void* key, uint64_t deadline_us = os::kForever);
// Blocks until the doorbell rings.
bool await_host(uint64_t deadline_us = os::kForever);
// Returns how many woke.
uint32_t wake(const void* key, uint32_t most = kMaxThreads);

// The thread whose stack has overflowed if `address` faults, or null.
const Thread* overflowed_at(uintptr_t address);

}  // namespace hexatile::platform::model
