#include "device/work_queue.h"

#include <gmock/gmock.h>

#include <array>
#include <chrono>
#include <thread>

namespace hexatile::device {
namespace {

struct Calls {
  std::array<uint32_t, 4> counts{};
  std::array<std::thread::id, 4> threads{};

  static void record(void* self, uint32_t index) {
    ++static_cast<Calls*>(self)->counts.at(index);
    static_cast<Calls*>(self)->threads.at(index) = std::this_thread::get_id();
  }
};

TEST(WorkQueue, MakesEachCallOnceWhoeverIsAbsent) {
  WorkQueue queue(WorkQueue::Absent::kCoverFor);
  for (const uint32_t threads : {2, 4, 3}) {
    if (threads < queue.threads()) queue.stop();
    ASSERT_EQ(queue.start(threads), threads);
    Calls calls;
    for (uint32_t run = 1; run <= 2000; ++run) {
      if (run % 16 == 0) std::this_thread::yield();
      queue.run(Calls::record, &calls);
      for (uint32_t index = 0; index < 4; ++index) ASSERT_EQ(calls.counts[index], index < threads ? run : 0);
    }
  }
  queue.stop();
}

TEST(WorkQueue, CoversForASleepingThreadOnlyIfAsked) {
  for (const WorkQueue::Absent absent : {WorkQueue::Absent::kAwait, WorkQueue::Absent::kCoverFor}) {
    WorkQueue queue(absent);
    ASSERT_EQ(queue.start(4), 4U);
    bool covered = false;
    for (int run = 0; run < (absent == WorkQueue::Absent::kAwait ? 10 : 1000) && !covered; ++run) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      Calls calls;
      queue.run(Calls::record, &calls);
      covered = std::ranges::count(calls.threads, std::this_thread::get_id()) > 1;
    }
    queue.stop();
    EXPECT_EQ(covered, absent == WorkQueue::Absent::kCoverFor);
  }
}

}  // namespace
}  // namespace hexatile::device
