#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "sim/units/os.h"

// The DSP's threads take turns on one thread of the host, in seeded random order. So a run repeats
// exactly, the models need no locks, and a spinning thread costs the others nothing.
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
