#include <gmock/gmock.h>

#include "dsp/fake_firmware.h"
#include "platform/hexagon/instructions.h"
#include "platform/platform.h"

namespace hexatile::platform {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Words = std::array<uint32_t, 8>;
using Dma = FakeFirmware;

constexpr uint32_t kFrom = 0x10000000;
constexpr uint32_t kTo = 0x80000000;

Transfer rows(uint32_t count, uint32_t bytes, uint32_t source_stride, uint32_t destination_stride) {
  return {.destination = address(kTo),
          .source = address(kFrom),
          .row_bytes = bytes,
          .rows = count,
          .destination_stride = destination_stride,
          .source_stride = source_stride};
}

std::vector<Words> encode(Transfer transfer) {
  std::vector<Words> chain;
  while (transfer.rows != 0 && chain.size() < 100) {
    Descriptor descriptor;
    descriptor.words.fill(UINT32_MAX);
    dma_encode(transfer, descriptor);
    chain.push_back(descriptor.words);
  }
  return chain;
}

Words linear(uint32_t bytes, uint32_t source_offset = 0, uint32_t destination_offset = 0) {
  return {0, 0x30000000 | bytes, kFrom + source_offset, kTo + destination_offset};
}

TEST_F(Dma, OneRowIsLinearAndBypassesEachCacheUnlessAsked) {
  Transfer transfer = rows(1, 0x23456, 0, 0);
  EXPECT_THAT(encode(transfer), ElementsAre(Words{0, 0x30023456, kFrom, kTo}));
  transfer.cached_source = true;
  EXPECT_THAT(encode(transfer), ElementsAre(Words{0, 0x10023456, kFrom, kTo}));
  transfer.cached_destination = true;
  EXPECT_THAT(encode(transfer), ElementsAre(Words{0, 0x00023456, kFrom, kTo}));
}

TEST_F(Dma, V73UsesType0) {
  EXPECT_THAT(encode(rows(0x1234, 0x567, 0xFFFF, 0x89A)),
              ElementsAre(Words{0, 0x31000000, kFrom, kTo, 0, 0x12340567, 0x089AFFFF, 0}));
}

TEST_F(Dma, LaterVersionsUseType9) {
  for (const uint32_t later : {75, 79, 81}) {
    version = later;
    EXPECT_THAT(encode(rows(0x0102, 0x034567, 0xFFFFFF, 0x089ABC)),
                ElementsAre(Words{0, 0x31089ABC, kFrom, kTo, 9, 0x02034567, 0xFFFFFF01, 0}));
  }
}

TEST_F(Dma, RowsEndToEndBecomeOne) {
  EXPECT_THAT(encode(rows(0x100, 0x80, 0x80, 0x80)), ElementsAre(linear(0x8000)));
}

TEST_F(Dma, TooManyRowsAreSplit) {
  EXPECT_THAT(
      encode(rows(0x10001, 4, 0x10, 8)),
      ElementsAre(Words{0, 0x31000000, kFrom, kTo, 0, 0xFFFF0004, 0x00080010, 0},
                  Words{0, 0x31000000, kFrom + 0xFFFF0, kTo + 0x7FFF8, 0, 0x00020004, 0x00080010, 0}));
}

TEST_F(Dma, StridesTooWideForTheirFieldGoRowByRow) {
  EXPECT_THAT(encode(rows(2, 8, 0x10000, 8)), ElementsAre(linear(8), linear(8, 0x10000, 8)));
  version = 75;
  EXPECT_THAT(encode(rows(2, 8, 8, 0x1000000)), ElementsAre(linear(8), linear(8, 8, 0x1000000)));
}

TEST_F(Dma, AStrideOfZeroNeverReachesTheEngine) {
  EXPECT_THAT(encode(rows(3, 8, 0, 8)), ElementsAre(linear(8), linear(8, 0, 8), linear(8, 0, 16)));
}

TEST_F(Dma, RowsOver256KibAreSplit) {
  version = 75;
  EXPECT_THAT(encode(rows(2, 0x40001, 0x200000, 0x300000)),
              ElementsAre(linear(0x40000), linear(1, 0x40000, 0x40000), linear(0x40000, 0x200000, 0x300000),
                          linear(1, 0x240000, 0x340000)));
}

TEST_F(Dma, ADescriptorIsReleasedBeforeTheEngineHearsOfIt) {
  Descriptor first{}, second{};
  dma_link(nullptr, first);
  dma_link(&first, second);
  EXPECT_THAT(calls, ElementsAre("release", "dmstart", "release", "dmlink"));
}

TEST_F(Dma, ANewChainClearsAnOldError) {
  dma_status = [] { return instructions::kDmaError; };
  Descriptor first{};
  dma_link(nullptr, first);
  EXPECT_THAT(calls, ElementsAre("release", "dmpause", "dmstart"));
}

TEST_F(Dma, WaitReturnsAtTheDoneBitEvenIfALaterDescriptorFailed) {
  Descriptor descriptor{};
  int polls = 0;
  dma_status = [&] {
    if (++polls < 5000) return instructions::kDmaRunning;
    descriptor.words[1] |= 1U << 31;
    return instructions::kDmaError;
  };
  EXPECT_TRUE(dma_wait(descriptor));
  EXPECT_EQ(polls, 5000);
  EXPECT_THAT(calls, IsEmpty());
}

TEST_F(Dma, WaitStopsAnEngineInError) {
  // The other bits hold an address.
  dma_status = [] { return 0x1230 | instructions::kDmaError; };
  EXPECT_FALSE(dma_wait({}));
  EXPECT_EQ(clock_us, 0);
  EXPECT_THAT(calls, ElementsAre("dmpause"));
}

TEST_F(Dma, WaitStopsAStalledEngineAtTheDeadline) {
  dma_status = [] { return instructions::kDmaRunning; };
  EXPECT_FALSE(dma_wait({}));
  EXPECT_NEAR(clock_us, 5e6, 0.3e6);
  EXPECT_THAT(calls, ElementsAre("dmpause"));
}

}  // namespace
}  // namespace hexatile::platform
