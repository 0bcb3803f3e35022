#include "platform/platform.h"

#include <gmock/gmock.h>

#include "dsp/fake_firmware.h"

namespace hexatile::platform {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Threads = FakeFirmware;
using Cache = FakeFirmware;

Thread counting_thread(int& runs) {
  return {.entry = [](void* count) { ++*static_cast<int*>(count); }, .argument = &runs};
}

TEST_F(Threads, HaveANameAPriorityAndAStackAndExitThroughTheFirmware) {
  int runs = 0;
  Thread thread = counting_thread(runs);
  ASSERT_TRUE(start_thread(thread, "a-name-too-long-for-the-field"));
  join_thread(thread);
  EXPECT_EQ(runs, 1);
  EXPECT_THAT(calls, ElementsAre("exit", "join 1"));
  EXPECT_STREQ(threads[0].name.data(), "a-name-too-long");
  EXPECT_EQ(threads[0].priority, 192);
  EXPECT_GT(threads[0].stack_bytes, kStackBytes);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(threads[0].stack) % 8, 0);
}

TEST_F(Threads, StacksAreDistinctRunOutAndComeBack) {
  int runs = 0;
  std::vector<Thread> all(100, counting_thread(runs));
  result = -1;
  for (Thread& thread : all) EXPECT_FALSE(start_thread(thread, "refused"));
  result = 0;
  for (int round = 0; round < 2; ++round) {
    threads.clear();
    for (Thread& thread : all) start_thread(thread, "worker");
    std::set<void*> stacks;
    for (const QurtThreadAttributes& attributes : threads) stacks.insert(attributes.stack);
    EXPECT_EQ(threads.size(), 14);
    EXPECT_EQ(stacks.size(), 14);
    for (Thread& thread : all) join_thread(thread);
  }
}

TEST_F(Threads, WaitOnAFutexElseSleepElsePause) {
  uint32_t word = 7;
  for (const char* import : {"qurt_futex_wake", "qurt_sleep", ""}) {
    wait_while_equal(&word, 7);
    wake_all(&word);
    missing_imports.insert(import);
  }
  wait_while_equal(&word, 8);
  EXPECT_THAT(calls, ElementsAre("futex_wait 7", "futex_wake 7fffffff", "sleep", "pause"));
}

TEST_F(Threads, LockTheVectorUnitWhereTheFirmwareCan) {
  EXPECT_TRUE(acquire_vector_unit());
  release_vector_unit();
  result = -1;
  EXPECT_FALSE(acquire_vector_unit());
  missing_imports = {"qurt_hvx_lock"};
  EXPECT_TRUE(acquire_vector_unit());
  release_vector_unit();
  EXPECT_THAT(calls, ElementsAre("hvx_lock 1", "hvx_unlock", "hvx_lock 1"));
}

TEST_F(Cache, SmallRangesGoByTheSmallestLineAcrossWholeL2Lines) {
  invalidate(address(0x1021), 1);
  EXPECT_THAT(calls,
              ElementsAre("syncht", "dcinva 1000", "dcinva 1020", "dcinva 1040", "dcinva 1060", "syncht"));
  calls.clear();
  flush(address(0x107F), 2);
  ASSERT_EQ(calls.size(), 10);
  EXPECT_EQ(calls[1], "dccleaninva 1000");
  EXPECT_EQ(calls[8], "dccleaninva 10e0");
}

TEST_F(Cache, LargeRangesGoToTheFirmware) {
  flush(address(0x1010), 0x8000);
  invalidate(address(0x1000), 0x8000);
  flush_all();
  EXPECT_THAT(calls, ElementsAre("syncht", "cache_clean 1000 8080 2 1", "syncht", "cache_clean 1000 8000 1 1",
                                 "syncht", "cache_clean 0 0 4 1"));
}

TEST_F(Cache, ARangeThatTheFirmwareRefusesGoesByLine) {
  result = -1;
  flush(address(0x1000), 0x8000);
  EXPECT_EQ(calls.size(), 3 + 0x8000 / 32);
}

TEST_F(Cache, EmptyRangesDoNothing) {
  flush(address(0x1001), 0);
  invalidate(address(0x1001), 0);
  prefetch(address(0x1001), 0);
  EXPECT_THAT(calls, IsEmpty());
}

TEST_F(Cache, PrefetchCoversTheTouchedLinesUpToALimit) {
  prefetch(address(0x1070), 0x100);
  prefetch(address(0x1000), 1U << 30);
  EXPECT_THAT(calls, ElementsAre("l2fetch 1000 8000800003", "l2fetch 1000 8000800800"));
}

}  // namespace
}  // namespace hexatile::platform
