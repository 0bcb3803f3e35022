#include <gtest/gtest.h>

#include <bit>

#include "device/matmul/hmx_layout.h"

namespace hexatile::device {
namespace {

Target target_with(uint32_t mebibytes, uint32_t threads = 4) {
  return {73, threads, mebibytes * kMiB - 2 * kKiB, kNpuWorkspaceBytes, 1};
}

ProjectionShape shape_of(uint32_t inputs, uint32_t rows, uint32_t tokens, Type type = Type::kQ4_0) {
  return {.inputs = inputs, .tokens = tokens, .count = 1, .matrices = {{{type, rows, round_down(rows, 64)}}}};
}

void expect_on_hmx(const ProjectionShape& shape, const Target& target) {
  const HmxTiling tiling = solve_hmx_tiling(shape, target);
  const Footprint footprint = hmx_footprint(shape, tiling, target);
  EXPECT_TRUE(tiling.min_tokens != 0 && tiling.min_tokens <= shape.tokens &&
              footprint.scratch_bytes <= target.op_scratch_bytes() &&
              footprint.workspace_bytes <= target.workspace_bytes / 2)
      << shape.inputs << " x " << shape.matrices[0].rows << ", " << shape.tokens << " tokens, "
      << target.scratch_bytes << " bytes";
}

TEST(HmxSolver, FitsEveryBatchOfA4BModelInEveryScratchpad) {
  for (const uint32_t mebibytes : {2, 4, 8}) {
    for (uint32_t tokens = 24; tokens <= 580; tokens = tokens == 70 ? 513 : tokens + 1) {
      expect_on_hmx(shape_of(2560, 9728, tokens), target_with(mebibytes));
      expect_on_hmx(shape_of(9728, 2560, tokens), target_with(mebibytes));
    }
  }
}

TEST(HmxSolver, FitsLargeShapes) {
  for (const uint32_t mebibytes : {2, 4, 8}) {
    for (const Type type : {Type::kQ4_0, Type::kQ6_K, Type::kF32}) {
      const Target target = target_with(mebibytes, mebibytes);
      expect_on_hmx(shape_of(14336, 4096, 512, type), target);
      expect_on_hmx(shape_of(3840, 262144, 4096, type), target);
      expect_on_hmx(shape_of(768, 50257, 128, type), target);
    }
  }
}

TEST(HmxSolver, LeavesToHvxWhatIsCheaperOrDoesNotFit) {
  EXPECT_EQ(solve_hmx_tiling(shape_of(2560, 9728, 1), target_with(8)).min_tokens, 0);
  EXPECT_EQ(solve_hmx_tiling(shape_of(2560, 9728, 4), target_with(8)).min_tokens, 0);
  EXPECT_EQ(solve_hmx_tiling(shape_of(1U << 20, 64, 512), target_with(8)).min_tokens, 0);
  ProjectionShape in_place = shape_of(8192, 8192, 512);
  in_place.in_place = true;
  EXPECT_EQ(solve_hmx_tiling(in_place, target_with(8)).min_tokens, 0);
  Target without = target_with(8);
  without.hmx = 0;
  EXPECT_EQ(solve_hmx_tiling(shape_of(2048, 2048, 512), without).min_tokens, 0);
}

TEST(HmxSolver, RefusesChunksThatMakeNoSense) {
  for (const HmxChunks chunks : {HmxChunks{0, 256, 1, 1},
                                 {33, 256, 1, 1},
                                 {1U << 31, 256, 1, 1},
                                 {32, 0, 1, 1},
                                 {32, 288, 1, 1},
                                 {32, 8448, 1, 1},
                                 {32, 256, 0, 1},
                                 {32, 256, 5, 1},
                                 {32, 256, 1, 0},
                                 {32, 256, 1, 3}}) {
    const HmxTiling tiling{1, std::bit_cast<std::array<uint32_t, 4>>(chunks)};
    EXPECT_EQ(hmx_footprint(shape_of(16384, 64, 32), tiling, target_with(8)).scratch_bytes, UINT64_MAX);
  }
}

}  // namespace
}  // namespace hexatile::device
