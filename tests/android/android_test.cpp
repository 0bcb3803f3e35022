#include <gtest/gtest.h>
#include <sched.h>

#include "fastrpc/system.h"
#include "platform/native/cores.h"

namespace hexatile {
namespace {

// An app may load the driver only by its bare name, and Android has no versioned names.
TEST(Android, TheDriverIsTriedByItsBareNameAndThenInTheVendorFolder) {
  const std::vector<std::filesystem::path> expected = {"libcdsprpc.so", "/vendor/lib64/libcdsprpc.so"};
  EXPECT_EQ(runtime::npu::system::driver_candidates(), expected);
}

TEST(Android, ACoreIsLeftForTheUserInterface) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "needs two cores";
  EXPECT_FALSE(platform::worker_cores().empty());
  EXPECT_LT(std::ssize(platform::worker_cores()), CPU_COUNT(&allowed));
}

}  // namespace
}  // namespace hexatile
