#include "host/npu/self_test.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "tiles/tiles.h"

namespace hexatile::host::npu {
namespace {

// Small, because the test also runs in an emulator at every start.
constexpr uint32_t kInputs = 256;
constexpr uint32_t kRows = 128;
constexpr Type kWeightType = Type::kQ4_0;
constexpr uint32_t kRowBytes = row_bytes(kWeightType, kInputs);

// Of the largest result. Engines round activations differently, by well under a hundredth; broken hardware
// is off by the whole.
constexpr float kTolerance = 0.03F;

std::vector<float> noise(uint32_t count, uint32_t seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return values;
}

void fill_weights(Buffer& weights) {
  std::vector<std::byte> rows(weights.size());
  tiles::encode_row(kWeightType, noise(kRows * kInputs, 1).data(), kRows * kInputs, rows.data());
  for (uint32_t offset = 0; offset < rows.size(); offset += tiles::kPanelRows * kRowBytes) {
    tiles::pack_panel(kWeightType, &rows[offset], kRowBytes, tiles::kPanelRows, kInputs,
                      weights.data() + offset);
  }
  weights.after_host_write(0, weights.size());
}

// The activations' buffer holds the input, then the matmul's result, then the activation's.
Result<Plan> build_plan(const device::Target& target, Buffer& weights, Buffer& activations, uint32_t tokens) {
  PlanBuilder builder(target);
  const device::View matrix_view =
      plain_matrix(builder.add_buffer(&weights, true), 0, kWeightType, kInputs, kRows);
  const uint16_t buffer = builder.add_buffer(&activations);
  const device::View input = plain_matrix(buffer, 0, Type::kF32, kInputs, tokens);
  const device::View product = plain_matrix(buffer, input.extent(), Type::kF32, kRows, tokens);
  const device::View gated = plain_matrix(buffer, product.offset + product.extent(), Type::kF32, kRows, 1);

  device::Operands norm{.views = {input, input},
                        .params = wire::Params::of(wire::Norm{wire::Norm::Kind::kRms, 1e-6F})};
  device::Operands matmul{.views = {product}, .params = wire::Params::of(wire::Matmul{})};
  matmul.views[wire::Matmul::kWeights] = matrix_view;
  matmul.views[wire::Matmul::kInput] = input;
  device::Operands silu{.views = {gated, plain_matrix(buffer, product.offset, Type::kF32, kRows, 1)},
                        .params = wire::Params::of(wire::Unary{wire::Unary::Kind::kSilu, 1})};

  wire::Outcome outcome = builder.add(wire::Op::kNorm, norm, "the norm");
  if (outcome.ok()) outcome = builder.add(wire::Op::kMatmul, matmul, "the matmul");
  if (outcome.ok()) outcome = builder.add(wire::Op::kUnary, silu, "the activation");
  if (!outcome.ok()) return Status::error("it cannot be planned: {}", outcome.reason.data());
  return std::move(builder).finish();
}

Result<std::vector<float>> results_on(Engine& engine, uint32_t tokens, uint32_t rounds) {
  const size_t input_bytes = size_t{tokens} * kInputs * sizeof(float);
  const size_t result_count = size_t{tokens + 1} * kRows;
  const auto weights = engine.allocate(size_t{kRows} * kRowBytes);
  if (!weights.ok()) return weights.status();
  const auto allocated = engine.allocate(input_bytes + result_count * sizeof(float));
  if (!allocated.ok()) return allocated.status();
  Buffer& activations = **allocated;
  fill_weights(**weights);
  const Result<Plan> plan = build_plan(engine.target({}), **weights, activations, tokens);
  if (!plan.ok()) return plan.status();

  std::vector<float> results(rounds * result_count);
  for (uint32_t round = 0; round < rounds; ++round) {
    activations.before_host_access(0, input_bytes);
    std::memcpy(activations.data(), noise(tokens * kInputs, round + 2).data(), input_bytes);
    activations.after_host_write(0, input_bytes);
    if (Status ran = engine.run(*plan, {}); !ran.ok()) return ran;
    activations.before_host_access(input_bytes, result_count * sizeof(float));
    std::memcpy(&results[round * result_count], activations.data() + input_bytes,
                result_count * sizeof(float));
  }
  return results;
}

}  // namespace

Status compare_engines(Engine& suspect, Engine& reference, uint32_t tokens, uint32_t rounds) {
  const Result<std::vector<float>> expected = results_on(reference, tokens, rounds);
  if (!expected.ok()) return expected.status();
  const Result<std::vector<float>> actual = results_on(suspect, tokens, rounds);
  if (!actual.ok()) return actual.status();

  float largest = 0;
  for (const float value : *expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < expected->size(); ++i) {
    // Written so that NaN fails.
    if (!(std::abs((*actual)[i] - (*expected)[i]) <= kTolerance * largest)) {
      return Status::error("it gave {:g} where the CPU gives {:g}", (*actual)[i], (*expected)[i]);
    }
  }
  return {};
}

}  // namespace hexatile::host::npu
