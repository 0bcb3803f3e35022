#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "engines.h"
#include "platform/hvx.h"
#include "support/guarded.h"

namespace hexatile::testing {
namespace {

std::vector<const char*> intrinsic_names() {
  std::vector<const char*> names;
#define HEXATILE_HVX(Result, name, ...) names.push_back(#name)
#include "sim/units/hvx/integer.inc"
  return names;
}

// Random bits seldom saturate, tie or match a table's index, so most cases are made of edges.
Request random_request(std::mt19937& random, uint32_t kind) {
  constexpr std::array<uint32_t, 8> kEdges = {0, 1, 0x7FFF, 0x8000, 0xFFFF, 0x7F80, 0x807F, 0x00FF};
  const auto word = [&]() -> uint32_t {
    if (kind == 0) return kEdges[random() % 8] | kEdges[random() % 8] << 16;
    return kind == 1 ? random() & 0x1F3F1F3F : random();
  };
  Request request;
  for (Words& operand : request.operands) std::ranges::generate(operand, word);
  request.scalar = static_cast<int32_t>(word());
  return request;
}

TEST(IntegerModel, EveryIntrinsicGivesQemusBits) {
#ifndef HVX_PROBE
  GTEST_SKIP() << "qemu-hexagon or the Hexagon compiler is missing";
#endif
  constexpr uint32_t kCases = 48;
  const std::vector<const char*> names = intrinsic_names();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::vector<Request> requests;
  for (uint32_t i = 0; i < names.size() * kCases; ++i) {
    requests.push_back(random_request(random, i % 3));
    requests.back().operation = Simd{static_cast<uint32_t>(Simd::kCount) + i / kCases};
  }
  const auto modelled = ProbeEngine{"model", 32, probe_intrinsic}.run(requests);
  const auto real = ProbeEngine{"qemu", 32, nullptr}.run(requests);
  for (size_t row = 0; row < names.size(); ++row) {
    uint32_t wrong = 0;
    for (size_t i = row * kCases; i < (row + 1) * kCases; ++i) wrong += modelled[i].words != real[i].words;
    EXPECT_EQ(wrong, 0) << "Q6_" << names[row];
  }
}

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

TEST(Counters, CountInstructionsByResource) {
  using hvx::model::Resource;
  hvx::model::work_done = {};
  const hvx::Vector sum = Q6_Vw_vrmpy_VubRb(Q6_V_vsplat_R(1), 1);
  hvx::to_sf(hvx::qf32_mul(hvx::sf_from_int(sum), sum));
  const auto count = [](Resource resource) { return hvx::model::work_done[static_cast<int>(resource)]; };
  EXPECT_EQ(count(Resource::kMultiply), 1);
  EXPECT_EQ(count(Resource::kDoubleMultiply), 1);
  EXPECT_EQ(count(Resource::kShift), 2);
}

}  // namespace
}  // namespace hexatile::testing
