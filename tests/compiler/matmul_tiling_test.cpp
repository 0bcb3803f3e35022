#include <gtest/gtest.h>

#include "compiler/kernels.h"
#include "device/matmul/operands.h"

namespace hexatile::device {
namespace {

Target target_with(uint32_t mebibytes, uint32_t threads = 4) {
  return {73, threads, mebibytes * kMiB - 2 * kKiB, kNpuWorkspaceBytes, 1};
}

ProjectionShape shape_of(uint32_t inputs, uint32_t rows, uint32_t tokens, Type type = Type::kQ4_0) {
  return {.inputs = inputs, .tokens = tokens, .count = 1, .matrices = {{{type, rows, round_down(rows, 64)}}}};
}

// The tuning that the table of kernels selects for a matmul of this shape.
MatmulTiling select_tiling(const ProjectionShape& shape, const Target& target) {
  const auto matrix = [](uint16_t buffer, Type type, uint32_t width, uint32_t rows) {
    View view{{0, buffer, type, 0, {width, rows, 1, 1}}, nullptr};
    view.set_contiguous_strides();
    return view;
  };
  Operands operands{{matrix(0, Type::kF32, shape.matrices[0].rows, shape.tokens)}};
  operands.views[wire::Matmul::kInput] =
      matrix(shape.in_place ? 0 : 1, Type::kF32, shape.inputs, shape.tokens);
  operands.views[wire::Matmul::kWeights] =
      matrix(2, shape.matrices[0].type, shape.inputs, shape.matrices[0].rows);
  operands.views[wire::Matmul::kWeights].flags = wire::kTiled;
  compiler::select_kernel(wire::Op::kMatmul, operands, target);
  return MatmulOperands(operands).tiling();
}

void expect_on_hmx(const ProjectionShape& shape, const Target& target) {
  const MatmulTiling tiling = select_tiling(shape, target);
  const Footprint footprint = HmxLayout(shape, tiling.hmx, target).footprint;
  EXPECT_TRUE(tiling.min_hmx_tokens != 0 && tiling.min_hmx_tokens <= shape.tokens &&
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
  EXPECT_EQ(select_tiling(shape_of(2560, 9728, 1), target_with(8)).min_hmx_tokens, 0);
  EXPECT_EQ(select_tiling(shape_of(2560, 9728, 4), target_with(8)).min_hmx_tokens, 0);
  EXPECT_EQ(select_tiling(shape_of(1U << 20, 64, 512), target_with(8)).min_hmx_tokens, 0);
  ProjectionShape in_place = shape_of(8192, 8192, 512);
  in_place.in_place = true;
  EXPECT_EQ(select_tiling(in_place, target_with(8)).min_hmx_tokens, 0);
  Target without = target_with(8);
  without.hmx = 0;
  EXPECT_EQ(select_tiling(shape_of(2048, 2048, 512), without).min_hmx_tokens, 0);
}

TEST(HmxSolver, RefusesChunksThatMakeNoSense) {
  for (const HmxTiling tiling : {HmxTiling{0, 256, 1, 1},
                                 {33, 256, 1, 1},
                                 {1U << 31, 256, 1, 1},
                                 {32, 0, 1, 1},
                                 {32, 288, 1, 1},
                                 {32, 8448, 1, 1},
                                 {32, 256, 0, 1},
                                 {32, 256, 5, 1},
                                 {32, 256, 1, 0},
                                 {32, 256, 1, 3}}) {
    EXPECT_EQ(HmxLayout(shape_of(16384, 64, 32), tiling, target_with(8)).footprint.scratch_bytes, UINT64_MAX);
  }
}

}  // namespace
}  // namespace hexatile::device
