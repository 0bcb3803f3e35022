#pragma once

#include <array>
#include <cstdint>

#include "device/event_count.h"
#include "device/target.h"

namespace hexatile::device {

// Runs one task on every thread and waits for all. The caller is thread 0, and must itself hold the
// vector unit. Idle threads spin for a while, then sleep.
class WorkQueue {
 public:
  using Task = void (*)(void* argument, uint32_t thread);

  constexpr WorkQueue() = default;
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  // Returns how many threads it got, the caller included: fewer if the system refuses some.
  uint32_t start(uint32_t threads);
  void stop();
  uint32_t threads() const { return count_; }

  void run(Task task, void* argument);

 private:
  struct Thread {
    platform::Thread thread;
    WorkQueue* queue = nullptr;
    uint32_t index = 0;
    uint32_t state = 0;
  };

  static void serve(void* argument);

  std::array<Thread, kMaxThreads> threads_{};
  uint32_t count_ = 1;
  Task task_ = nullptr;
  void* argument_ = nullptr;
  alignas(kVectorBytes) EventCount started_;
  alignas(kVectorBytes) EventCount finished_;
};

}  // namespace hexatile::device
