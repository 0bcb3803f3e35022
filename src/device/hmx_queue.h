#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "base/sizes.h"
#include "device/event_count.h"

namespace hexatile::device {

// The thread that holds the HMX lock. Any thread may give it jobs, which it runs in order. A job issues
// the instructions of platform/hmx.h and no HVX, and loads its own bias block.
class HmxQueue {
 public:
  using Ticket = uint32_t;

  constexpr HmxQueue() = default;
  HmxQueue(const HmxQueue&) = delete;
  HmxQueue& operator=(const HmxQueue&) = delete;

  // Needs an accepted power vote. False if the thread or the lock is refused.
  bool start(uint32_t resource_context);
  void stop();

  // The job is copied. It sees all that the calling thread stored before.
  template <class Job>
  Ticket push(void (*run)(const Job&), const Job& job) {
    static_assert(sizeof(Call<Job>) <= kCallBytes && std::is_trivially_copyable_v<Job>);
    const Call<Job> call{run, job};
    return enqueue(&Call<Job>::invoke, &call, sizeof(call));
  }

  // Returns once that job and all before it are done, and their tiles can be read.
  void wait(Ticket ticket) { finished_.await(ticket); }

 private:
  static constexpr uint32_t kDepth = 64;
  static constexpr uint32_t kCallBytes = 96;
  using Invoke = void (*)(const std::byte* call);

  template <class Job>
  struct Call {
    void (*run)(const Job&);
    Job job;

    static void invoke(const std::byte* bytes) {
      Call call;
      __builtin_memcpy(static_cast<void*>(&call), bytes, sizeof(call));
      call.run(call.job);
    }
  };

  struct alignas(kVectorBytes) Slot {
    std::array<std::byte, kCallBytes> call{};
    Invoke invoke = nullptr;  // null to end the thread
    EventCount filled;
  };

  Ticket enqueue(Invoke invoke, const void* call, uint32_t bytes);
  static void serve(void* queue);

  std::array<Slot, kDepth> slots_{};
  alignas(kVectorBytes) EventCount finished_;
  alignas(kVectorBytes) Ticket pushed_ = 0;
  platform::Thread thread_;
  uint32_t resource_context_ = 0;
  bool locked_ = false;
};

}  // namespace hexatile::device
