#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <thread>

#include "npu/network.h"
#include "runtime/cpu_engine.h"
#include "runtime/hybrid/hybrid_engine.h"
#include "runtime/hybrid/policy.h"
#include "runtime/stats.h"
#include "sim/settings/settings.h"
#include "wire/rpc.h"

namespace hexatile::runtime::hybrid {
namespace {

using Kind = Placement::Kind;
using testing::ElementsAre;
using testing::Gt;

// The matmuls of a 1B model, in buffers with no memory behind them.
Plan billion_weights(uint32_t tokens, uint32_t output_rows = 128256) {
  static Buffer weights(nullptr, kGiB);
  static Buffer activations(nullptr, kGiB);
  PlanBuilder builder({73, 4, 8 * kMiB, device::kNpuWorkspaceBytes, 1});
  builder.add_buffer(&weights, true);
  builder.add_buffer(&activations);
  const auto add = [&](uint32_t inputs, uint32_t rows, uint32_t count) {
    device::Operands matmul{.views = {plain_matrix(1, 64 * kMiB, Type::kF32, rows, count)}};
    matmul.views[wire::Matmul::kWeights] = plain_matrix(0, 0, Type::kQ4_0, inputs, rows);
    matmul.views[wire::Matmul::kInput] = plain_matrix(1, 0, Type::kF32, inputs, count);
    EXPECT_TRUE(builder.add(wire::Op::kMatmul, matmul, "matmul").ok());
  };
  for (int layer = 0; layer < 16; ++layer) {
    add(2048, 5120, tokens);
    add(2048, 16384, tokens);
    add(8192, 2048, tokens);
  }
  add(2048, output_rows, 1);
  return std::move(builder).finish();
}

Kind automatic(uint32_t tokens, const Speeds& speeds) {
  return choose(billion_weights(tokens), speeds, {}).kind;
}

TEST(Policy, AFastNpuDoesAllAndASlowOneLeavesDecodeToTheCpu) {
  const Speeds phone = speeds_of(*find_chip("sm8650"));
  EXPECT_EQ(automatic(512, phone), Kind::kNpu);
  EXPECT_EQ(automatic(1, phone), Kind::kNpu);
  const Speeds laptop = speeds_of(*find_chip("x1e80100"));
  EXPECT_NE(automatic(512, laptop), Kind::kCpu);
  EXPECT_EQ(automatic(1, laptop), Kind::kCpu);
}

TEST(Policy, RowsAreSplitBySpeedWhereThatRepaysTheRoundTrips) {
  Speeds speeds{{40e9, 4e12}, {20e9, 1e9 * 400}, 100e9, 200e-6};
  const Choice choice = choose(billion_weights(1), speeds, {});
  EXPECT_EQ(choice.kind, Kind::kBoth);
  EXPECT_EQ(choice.npu_shares.front(), 1);
  EXPECT_NEAR(choice.npu_shares.back(), 2.0 / 3, 1e-9);

  speeds.joint_bytes_per_second = 40e9;
  EXPECT_EQ(automatic(1, speeds), Kind::kNpu);
}

TEST(Policy, TheUserHasTheLastWord) {
  const Speeds phone = speeds_of(*find_chip("sm8650"));
  EXPECT_EQ(choose(billion_weights(512), phone, {Kind::kCpu}).kind, Kind::kCpu);
  const Choice choice = choose(billion_weights(1, 64), phone, {Kind::kBoth, 25});
  EXPECT_EQ(choice.npu_shares.front(), 0.25);
  EXPECT_EQ(choice.npu_shares.back(), 1) << "one panel cannot be split";
  EXPECT_FALSE(is_prefill(billion_weights(8)));
  EXPECT_TRUE(is_prefill(billion_weights(9)));
}

// 28 windows of 256 MiB, each read whole by one matmul.
Plan seven_gigabytes(uint32_t tokens) {
  static std::deque<Buffer> buffers;
  while (buffers.size() < 29) buffers.emplace_back(nullptr, 256 * kMiB);
  PlanBuilder builder({73, 4, 8 * kMiB, device::kNpuWorkspaceBytes, 1});
  builder.add_buffer(&buffers[0]);
  for (size_t window = 1; window < buffers.size(); ++window) {
    device::Operands matmul{.views = {plain_matrix(0, 16 * kMiB, Type::kF32, 116480, tokens)}};
    matmul.views[wire::Matmul::kWeights] =
        plain_matrix(builder.add_buffer(&buffers[window], true), 0, Type::kQ4_0, 4096, 116480);
    matmul.views[wire::Matmul::kInput] = plain_matrix(0, 0, Type::kF32, 4096, tokens);
    EXPECT_TRUE(builder.add(wire::Op::kMatmul, matmul, "matmul").ok());
  }
  return std::move(builder).finish();
}

TEST(Policy, WhatOverflowsTheAddressSpaceDecodesOnTheCpuUnlessRemappingIsCheap) {
  constexpr uint64_t kSpace = uint64_t{3000} * kMiB;
  Speeds speeds{{50e9, 4e12}, {35e9, 250e9}, 50e9, 200e-6, 20e9};
  const Choice slow = choose(seven_gigabytes(1), speeds, {}, kSpace);
  EXPECT_EQ(slow.kind, Kind::kBoth);
  std::vector<double> shares(28, 0);
  std::fill_n(shares.begin(), 10, 1);
  EXPECT_EQ(slow.npu_shares, shares);
  EXPECT_EQ(choose(seven_gigabytes(512), speeds, {}, kSpace).kind, Kind::kNpu);

  speeds.remap_bytes_per_second = 200e9;
  EXPECT_EQ(choose(seven_gigabytes(1), speeds, {}, kSpace).kind, Kind::kNpu);
}

std::unique_ptr<Engine> opened(Result<std::unique_ptr<Engine>> engine) {
  if (!engine.ok()) throw std::runtime_error(engine.status().message());
  return std::move(*engine);
}

TEST(Speeds, AreMeasuredOnBothEnginesAndNotCounted) {
  const auto npu =
      opened(open_engine({.compute = Compute::kNpu, .driver_options = sim::driver_options({"sm8650"})}));
  const uint64_t commands = stats::value("commands");
  const Result<Speeds> speeds = measure_speeds(*npu, *opened(open_cpu_engine({})), {2}, 256 * kKiB);
  ASSERT_TRUE(speeds.ok()) << speeds.status().message();
  for (const double figure :
       {speeds->npu.bytes_per_second, speeds->npu.multiplies_per_second, speeds->cpu.bytes_per_second,
        speeds->cpu.multiplies_per_second, speeds->joint_bytes_per_second, speeds->round_trip_seconds,
        speeds->remap_bytes_per_second}) {
    EXPECT_TRUE(std::isfinite(figure) && figure > 0) << figure;
  }
  EXPECT_EQ(stats::value("commands"), commands);
}

// The logits after the cache has changed hands in both directions.
std::vector<float> converse(Engine& engine) {
  test::Network network(engine, {});
  std::vector<float> logits;
  for (const uint32_t tokens : {16, 1, 1, 16, 1}) {
    Result<std::vector<float>> step = network.step(tokens);
    if (!step.ok()) throw std::runtime_error(step.status().message());
    logits = std::move(*step);
  }
  return logits;
}

TEST(HybridEngine, EveryPairOfPlacementsAgreesWithTheCpuEngine) {
  const std::vector<float> expected = converse(*opened(open_cpu_engine({})));
  const float largest = std::abs(std::ranges::max(expected, {}, [](float value) { return std::abs(value); }));
  for (const Kind prefill : {Kind::kNpu, Kind::kCpu, Kind::kBoth}) {
    for (const Kind decode : {Kind::kNpu, Kind::kCpu, Kind::kBoth}) {
      const Settings settings{.compute = Compute::kNpu,
                              .driver_options = sim::driver_options({"sm8750"}),
                              .prefill = {prefill},
                              .decode = {decode}};
      const auto engine = opened(add_cpu_engine(opened(open_engine(settings)), settings));
      EXPECT_THAT(converse(*engine), testing::Pointwise(testing::FloatNear(0.03F * largest), expected));
    }
  }
}

struct Quirks {
  const char* faults = "";
  std::chrono::milliseconds delay{};  // added to every run
  bool ignores_hints = false;         // those of RunOptions
};

// An NPU that has no profile, as on a device. It must be used from one thread only.
class Unprofiled final : public Engine {
 public:
  Unprofiled(const Settings& settings, Quirks quirks)
      : npu_(opened(open_engine(settings))), quirks_(quirks) {}

  std::string description() const override { return npu_->description(); }
  device::Target target(const RunOptions& options) const override { return npu_->target(options); }
  size_t max_buffer_bytes() const override { return npu_->max_buffer_bytes(); }
  Result<std::unique_ptr<Buffer>> allocate(size_t bytes) override { return npu_->allocate(bytes); }
  Status run(const Plan& plan, const RunOptions& options) override {
    EXPECT_EQ(std::this_thread::get_id(), owner_);
    std::this_thread::sleep_for(quirks_.delay);
    return npu_->run(plan, quirks_.ignores_hints ? RunOptions{} : options);
  }

 private:
  std::unique_ptr<Engine> npu_;
  Quirks quirks_;
  std::thread::id owner_ = std::this_thread::get_id();
};

std::unique_ptr<Engine> measuring_engine(Placement decode, Quirks quirks = {}) {
  const Settings settings{.compute = Compute::kNpu,
                          .driver_options = sim::driver_options({"sm8650", quirks.faults}),
                          .prefill = {Kind::kNpu},
                          .decode = decode};
  return opened(add_cpu_engine(std::make_unique<Unprofiled>(settings, quirks), settings, 256 * kKiB));
}

struct Step {
  std::vector<float> logits;
  std::vector<uint64_t> growth;  // of each counter
};

Step decode_one(test::Network& network, const std::vector<const char*>& counters = {}) {
  std::vector<uint64_t> growth(counters.size());
  std::ranges::transform(counters, growth.begin(), stats::value);
  const Result<std::vector<float>> logits = network.step(1);
  if (!logits.ok()) throw std::runtime_error(logits.status().message());
  for (size_t i = 0; i < counters.size(); ++i) growth[i] = stats::value(counters[i]) - growth[i];
  return {*logits, growth};
}

// By sm8650's profile, `auto` would leave all to the NPU.
TEST(HybridEngine, OneMeasurementPicksTheEngineAndTheSplit) {
  const auto cpu = opened(open_cpu_engine({}));
  for (const Kind decode : {Kind::kAuto, Kind::kBoth}) {
    const auto hybrid =
        measuring_engine({decode}, {.delay = std::chrono::milliseconds(decode == Kind::kAuto ? 20 : 0)});
    test::Network ours(*hybrid, {});
    test::Network reference(*cpu, {});
    for (const uint64_t measurements : {1, 0}) {
      const Step step = decode_one(ours, {"hybrid.measurements", "matmuls.cpu", "matmuls.hvx"});
      EXPECT_THAT(step.growth,
                  ElementsAre(measurements, Gt(0), testing::Conditional(decode == Kind::kAuto, 0, Gt(0))));
      const std::vector<float> expected = decode_one(reference).logits;
      EXPECT_THAT(step.logits,
                  testing::Pointwise(testing::FloatNear(0.03F * std::ranges::max(expected)), expected));
    }
  }
}

TEST(HybridEngine, ASteadySplitTokenUploadsNoPlanAndStartsNoThread) {
  const auto second_token = [](Quirks quirks) {
    const auto hybrid = measuring_engine({Kind::kBoth, 50}, quirks);
    test::Network network(*hybrid, {.layers = 22});
    decode_one(network);
    return decode_one(network, {"hybrid.splits", "npu.uploads", "npu.mapped_bytes", "threads.started"});
  };
  const Step separate = second_token({.ignores_hints = true});
  EXPECT_GT(separate.growth[1], wire::rpc::kProgramSlots);
  for (const char* link : {"", "no-queue"}) {
    const Step step = second_token({.faults = link});
    EXPECT_THAT(step.growth, ElementsAre(Gt(wire::rpc::kProgramSlots), 0, 0, 0));
    EXPECT_EQ(step.logits, separate.logits);
  }
}

TEST(HybridEngine, WithTheOverflowOnTheCpuDecodeRemapsNothing) {
  const Settings settings{.compute = Compute::kNpu,
                          .driver_options = sim::driver_options({"sm8550", "address-space=6M"}),
                          .prefill = {Kind::kNpu},
                          .decode = {Kind::kBoth}};
  const auto hybrid = opened(add_cpu_engine(opened(open_engine(settings)), settings));
  const auto cpu = opened(open_cpu_engine({}));
  const test::NetworkShape shape{.width = 512, .hidden = 1024, .layers = 8};  // 10 MiB
  test::Network ours(*hybrid, shape);
  test::Network reference(*cpu, shape);
  uint64_t mapped = 0;
  for (const uint32_t tokens : {16, 1, 1, 1, 1, 1, 1}) {
    mapped = stats::value("npu.mapped_bytes");
    const Result<std::vector<float>> logits = ours.step(tokens);
    ASSERT_TRUE(logits.ok()) << logits.status().message();
    const std::vector<float> expected = *reference.step(tokens);
    EXPECT_THAT(*logits,
                testing::Pointwise(testing::FloatNear(0.03F * std::ranges::max(expected)), expected));
  }
  EXPECT_EQ(stats::value("npu.mapped_bytes"), mapped);
  EXPECT_TRUE(hybrid->target({}).is_npu());
}

}  // namespace
}  // namespace hexatile::runtime::hybrid
