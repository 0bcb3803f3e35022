#include <gtest/gtest.h>

#include <algorithm>

#include "platform/hvx.h"
#include "support/guarded.h"

namespace hexatile::testing {
namespace {

TEST(Memory, PartialAccessesStayInsideTheirVectors) {
  const Guarded<uint8_t> page(sysconf(_SC_PAGESIZE));
  for (uint32_t count = 1; count <= kVectorBytes; ++count) {
    std::ranges::fill(page, 0);
    std::fill_n(page.begin(), count, count);
    hvx::store_bytes(page.end() - count, hvx::load_bytes(page.begin(), count), count);
    hvx::store_bytes(page.begin() + 200, hvx::load_bytes(page.end() - count, count), count);
    EXPECT_EQ(std::ranges::count(page, count), 3 * count);
  }
}

TEST(MemoryDeathTest, AMisalignedAccessIsReported) {
  const Guarded<uint8_t> memory(256, kVectorBytes);
  EXPECT_DEATH(hvx::load(memory.data() + 64), "misaligned");
  EXPECT_DEATH(hvx::store(memory.data() + 4, Q6_V_vzero()), "misaligned");
}

}  // namespace
}  // namespace hexatile::testing
