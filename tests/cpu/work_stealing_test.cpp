#include "device/work_stealing.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>
#include <vector>

namespace hexatile::device {
namespace {

TEST(WorkStealing, GivesEveryItemToExactlyOneThread) {
  for (const uint32_t threads : {1, 2, 5}) {
    for (const auto& [groups, units] : {std::pair{0U, 3U}, {1U, 1U}, {1U, 1000U}, {37U, 11U}, {500U, 1U}}) {
      WorkStealing runs(groups, units, threads);
      std::vector<std::atomic<int>> visits(size_t{groups} * units);
      const auto visit = [&](uint32_t group, Interval run) {
        ASSERT_LE(run.end, units);
        for (uint32_t unit = run.begin; unit < run.end; ++unit) ++visits.at(group * units + unit);
        std::this_thread::yield();
      };
      std::vector<std::thread> workers(threads);
      for (uint32_t index = 0; index < threads; ++index) {
        workers[index] = std::thread([&, index] { runs.take(index, visit); });
      }
      for (std::thread& worker : workers) worker.join();
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), std::ssize(visits)) << groups << " x " << units;
    }
  }
}

TEST(WorkStealing, AThreadTakesItsOwnShareInOrderThenStealsFromTheBack) {
  WorkStealing runs(2, 3, 2);
  std::vector<uint32_t> order;
  runs.take(1, [&](uint32_t group, Interval run) {
    for (uint32_t unit = run.begin; unit < run.end; ++unit) order.push_back(3 * group + unit);
  });
  EXPECT_THAT(order, testing::ElementsAre(3, 4, 5, 2, 1, 0));
}

}  // namespace
}  // namespace hexatile::device
