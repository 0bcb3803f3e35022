#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "attention/attention_case.h"
#include "compiler/kernels.h"
#include "device/attention/matrix.h"
#include "kernels/kernels.h"
#include "runtime/stats.h"
#include "sim/settings/settings.h"

namespace hexatile::testing {
namespace {

using wire::Attention;

constexpr float kHidden = -INFINITY;
constexpr std::array kPackedTypes = {Type::kF16, Type::kQ8_0, Type::kQ4_0};

struct Machine {
  std::string cpu_kernels;
  std::string chip;
  bool hmx = false;

  friend std::ostream& operator<<(std::ostream& out, const Machine& machine) {
    return out << machine.cpu_kernels << machine.chip;
  }
};

std::vector<Machine> machines() {
  std::vector<Machine> all;
  for (const kernels::Kernels* set : kernels::cpu_kernel_sets()) all.push_back({.cpu_kernels = set->name});
  // The least VTCM, HVX alone, and the later qfloat with a thread count that divides little.
#ifdef SIMULATES_V73
  all.insert(all.end(), {{.chip = "small", .hmx = true}, {.chip = "sm8550"}});
#endif
#ifdef SIMULATES_V79
  all.push_back({.chip = "sm8750", .hmx = true});
#endif
  return all;
}

class AttentionTest : public ::testing::TestWithParam<Machine> {
 protected:
  void SetUp() override {
    Settings settings;
    settings.compute = on_npu() ? Compute::kNpu : Compute::kCpu;
    // HEXATILE_SIM_ENGINE chooses the simulator's engine.
    const Result<Settings> chosen = sim::full_settings_from_environment();
    ASSERT_TRUE(chosen.ok());
    settings.driver_options = sim::driver_options(
        {GetParam().chip, GetParam().hmx ? "" : "bad-hmx", sim::options_of(*chosen).engine});
    settings.cpu_kernels = GetParam().cpu_kernels;
    auto engine = runtime::open_engine(settings);
    ASSERT_TRUE(engine.ok()) << engine.status().message();
    engine_ = std::move(*engine);
  }

  static bool on_npu() { return !GetParam().chip.empty(); }
  // The NPU rounds queries, keys, scores, weights and values to 11 bits.
  static double tolerance() { return on_npu() ? 8e-3 : 1e-4; }

  device::Target target() const { return engine_->target(options_); }

  std::vector<float> run(const AttentionCase& test_case) {
    const Result<runtime::Plan> plan = test_case.plan(target());
    const Status status = plan.ok() ? engine_->run(*plan, options_) : plan.status();
    EXPECT_TRUE(status.ok()) << status.message();
    return test_case.output();
  }

  void expect_right(const Spec& spec, uint32_t step = 1) {
    const AttentionCase test_case(*engine_, spec);
    EXPECT_LT(test_case.error(run(test_case), step), tolerance())
        << spec.tokens << " tokens, " << spec.used << " of " << spec.cells << " cells, " << spec.heads << "/"
        << spec.kv_heads << " heads of " << spec.key_size << "/" << spec.value_size << ", "
        << info(spec.key_type).name << "/" << info(spec.value_type).name << ", seed " << spec.seed;
  }

  // As a decode step and as a batch, which take different kernels.
  void expect_right_at_both_sizes(Spec spec) {
    for (const uint32_t tokens : {1, 27}) {
      spec.tokens = tokens;
      expect_right(spec);
    }
  }

  // By how much running the case raises a counter.
  uint64_t count(const char* counter, const AttentionCase& test_case) {
    const uint64_t before = runtime::stats::value(counter);
    run(test_case);
    return runtime::stats::value(counter) - before;
  }

  std::unique_ptr<runtime::Engine> engine_;
  runtime::RunOptions options_{.cpu_threads = 3};
};

TEST_P(AttentionTest, TakesEveryCacheType) {
  for (const Type type : {Type::kF16, Type::kQ8_0, Type::kQ4_0, Type::kF32, Type::kBF16, Type::kQ4_1,
                          Type::kQ5_0, Type::kQ5_1, Type::kIQ4_NL}) {
    expect_right_at_both_sizes({.used = 70, .key_type = type, .value_type = type});
  }
  expect_right_at_both_sizes({.key_type = Type::kQ8_0, .value_type = Type::kQ4_0});
  expect_right_at_both_sizes({.used = 70, .key_type = Type::kF16, .value_type = Type::kQ5_0});
}

TEST_P(AttentionTest, TakesEveryHeadSize) {
  constexpr std::array<std::array<uint32_t, 2>, 11> kSizes = {{{1, 3},
                                                               {32, 32},
                                                               {40, 40},
                                                               {72, 72},
                                                               {80, 80},
                                                               {96, 96},
                                                               {128, 128},
                                                               {192, 128},
                                                               {256, 256},
                                                               {576, 512},
                                                               {1024, 1024}}};
  for (const auto [key_size, value_size] : kSizes) {
    Spec spec{.used = 45, .heads = 2, .kv_heads = 1, .key_size = key_size, .value_size = value_size};
    expect_right_at_both_sizes(spec);
    if (key_size % 32 != 0 || key_size > 256) continue;
    spec.key_type = Type::kQ4_0;
    spec.value_type = Type::kQ8_0;
    expect_right_at_both_sizes(spec);
  }
}

TEST_P(AttentionTest, TakesEveryOption) {
  expect_right_at_both_sizes({.mask_heads = 0});
  expect_right_at_both_sizes({.window = 70});
  expect_right_at_both_sizes({.soft_cap = 2});
  expect_right_at_both_sizes({.sinks = true});
  expect_right_at_both_sizes({.alibi = true});
  expect_right_at_both_sizes({.sequences = 3, .heads_apart = true});
  expect_right_at_both_sizes({.mask_heads = 4, .mask = [](uint32_t token, uint32_t cell, uint32_t head) {
                                return (cell / 50 + head) % 3 == 0 ? kHidden : std::sin(token + cell * 0.3F);
                              }});
}

TEST_P(AttentionTest, RandomShapesMatchTheReference) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto from_1_to = [&](uint32_t most) { return static_cast<uint32_t>(1 + random() % most); };
  for (uint32_t seed = 0; seed < 30; ++seed) {
    Spec spec{.tokens = from_1_to(seed % 2 == 0 ? 4 : 40), .cells = from_1_to(400), .kv_heads = from_1_to(3)};
    spec.used = from_1_to(spec.cells);
    spec.heads = spec.kv_heads * from_1_to(7);
    spec.key_size = 32 * from_1_to(3);
    spec.value_size = 32 * from_1_to(3);
    spec.key_type = kPackedTypes[random() % 3];
    spec.value_type = kPackedTypes[random() % 3];
    spec.heads_apart = random() % 3 == 0;
    spec.window = random() % 3 == 0 ? from_1_to(150) : 0;
    spec.sinks = random() % 3 == 0;
    spec.seed = seed;
    expect_right(spec, 3);
  }
}

// Tilings that the compiler would seldom choose must work too: they come up when VTCM is short.
TEST_P(AttentionTest, EveryHmxTilingGivesTheRightResult) {
  if (!GetParam().hmx) GTEST_SKIP() << "it needs HMX";
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  const auto from_1_to = [&](uint32_t most) { return static_cast<uint8_t>(1 + random() % most); };
  for (uint32_t seed = 0; seed < 40; ++seed) {
    Spec spec{.tokens = from_1_to(seed % 2 == 0 ? 3 : 70),
              .cells = 70U + from_1_to(250),
              .kv_heads = from_1_to(4),
              .sequences = from_1_to(2)};
    spec.used = 69 + from_1_to(spec.cells - 69);
    spec.heads = spec.kv_heads * from_1_to(5);
    spec.key_type = kPackedTypes[random() % 3];
    spec.value_type = kPackedTypes[random() % 3];
    spec.key_size = spec.key_type == Type::kF16 ? 8 * from_1_to(9) : 32 * from_1_to(3);
    spec.value_size = spec.value_type == Type::kF16 ? 8 * from_1_to(9) : 32 * from_1_to(3);
    spec.window = random() % 2 == 0 ? from_1_to(100) : 0;
    spec.sinks = random() % 3 == 0;
    spec.seed = seed;
    // Large scores that drift, so that rows are centred again and again.
    if (seed % 5 == 0 && spec.key_type == Type::kF16) {
      spec.query = [](float value, uint32_t, uint32_t i) { return i == 0 ? 16 : value; };
      spec.key = [](float value, uint32_t cell, uint32_t i) {
        return i == 0 ? static_cast<float>(cell >> 5) * 13 - 40 : value;
      };
    }
    AttentionCase test_case(*engine_, spec);
    Result<runtime::Plan> plan = test_case.plan(target());
    ASSERT_TRUE(plan.ok());
    device::Operands& operands = test_case.operands();
    operands.kernel = wire::Kernel::kHmx;
    auto tiling = plan->commands[0].tuning.as<device::attention::Tiling>();
    do {
      tiling.matrix = {from_1_to(4), from_1_to(4), from_1_to(4), from_1_to(6), from_1_to(8)};
      plan->commands[0].tuning = operands.tuning = wire::Tuning::of(tiling);
    } while (!device::kAttentionOp.footprint(operands, target()).fits(target()));
    const uint64_t before = runtime::stats::value("attentions.hmx");
    ASSERT_TRUE(engine_->run(*plan, options_).ok());
    EXPECT_EQ(runtime::stats::value("attentions.hmx"), before + 1) << seed;
    EXPECT_LT(test_case.error(test_case.output(), 2), tolerance()) << seed;
  }
}

// Enough rows for DMA to move the queries and outputs, in tiles that begin and end inside a token.
TEST_P(AttentionTest, TilesMaySplitATokensHeads) {
  for (const uint32_t group : {3, 7, 40})
    expect_right({.tokens = 150 / group, .used = 70, .heads = 2 * group, .sequences = 2}, 2);
}

// A first cell with most of the weight must not swamp the sum of the others.
TEST_P(AttentionTest, ManySmallWeightsStillCount) {
  for (const float gap : {6.0F, 7.0F, 8.0F, 9.0F}) {
    expect_right_at_both_sizes({.cells = 1024,
                                .used = 1024,
                                .heads = 1,
                                .kv_heads = 1,
                                .query = [=](float, uint32_t, uint32_t i) { return i == 0 ? gap : 0; },
                                .key = [](float, uint32_t cell, uint32_t) { return cell == 0 ? 8.0F : 0.0F; },
                                .value = [](float, uint32_t, uint32_t) { return 1.0F; }});
  }
}

TEST_P(AttentionTest, DeepCachesAndLargeMasksLoseNothing) {
  // The scores grow with depth, so every block rescales what came before.
  const auto rising = [](float value, uint32_t cell, uint32_t i) { return i == 0 ? cell * 0.002F : value; };
  const auto positive = [](float value, uint32_t, uint32_t i) { return i == 0 ? 2 : value; };
  expect_right({.cells = 9000, .used = 8950, .kv_heads = 1, .query = positive, .key = rising});
  expect_right({.tokens = 130,
                .cells = 4352,
                .used = 4300,
                .heads = 1,
                .kv_heads = 1,
                .key_size = 32,
                .value_size = 32,
                .query = positive,
                .key = rising},
               16);
}

// More rows than 2 MiB of VTCM holds at once.
TEST_P(AttentionTest, LongBatchesTakeSeveralPasses) {
  expect_right({.tokens = 330,
                .cells = 330,
                .used = 330,
                .heads = 8,
                .key_size = 256,
                .value_size = 256,
                .key_type = Type::kQ8_0,
                .window = 40},
               11);
}

TEST_P(AttentionTest, HiddenBlocksAndRowsStayFinite) {
  for (const uint32_t size : {256, 512}) {
    expect_right_at_both_sizes({.cells = 512,
                                .heads = 2,
                                .kv_heads = 1,
                                .key_size = size,
                                .value_size = size,
                                .mask = [](uint32_t token, uint32_t cell, uint32_t) {
                                  return token % 5 == 4 || cell / 64 % 3 != 1 || cell % 3 != 0 ? kHidden : 0;
                                }});
  }
  for (const Type type : kPackedTypes) {
    expect_right_at_both_sizes(
        {.key_type = type, .value_type = type, .mask = [](uint32_t, uint32_t cell, uint32_t) {
           return cell % 7 == 0 ? 0 : kHidden;
         }});
  }
  for (const bool sinks : {false, true}) {
    expect_right_at_both_sizes(
        {.sinks = sinks, .mask = [](uint32_t, uint32_t, uint32_t) { return kHidden; }});
  }
}

TEST_P(AttentionTest, ANanThatOneTokenSeesDoesNotReachTheOthers) {
  const auto spoil = [](float value, uint32_t cell, uint32_t) { return cell == 199 ? NAN : value; };
  for (const uint32_t tokens : {2, 27}) {
    const AttentionCase clean(*engine_, {.tokens = tokens});
    std::vector<float> output =
        run(AttentionCase(*engine_, {.tokens = tokens, .key = spoil, .value = spoil}));
    const std::vector<float> expected = run(clean);
    const auto last_token = static_cast<ptrdiff_t>(output.size() / tokens);
    std::copy(expected.end() - last_token, expected.end(), output.end() - last_token);
    EXPECT_LT(clean.error(output), tolerance());
  }
}

TEST_P(AttentionTest, HugeAndTinyActivationsGiveRightResults) {
  const auto times = [](float factor) {
    return [=](float value, uint32_t, uint32_t) { return value * factor; };
  };
  expect_right_at_both_sizes({.query = times(1e5F), .key = times(1e-4F)});
  expect_right_at_both_sizes({.query = times(1e-4F), .key = times(5e4F)});
  expect_right_at_both_sizes({.key_type = Type::kQ8_0, .query = times(4e-5F), .key = times(1e5F)});
  expect_right_at_both_sizes({.value = times(1e-2F)});
  expect_right_at_both_sizes({.value = [](float value, uint32_t, uint32_t) { return 6e4F + value; }});
  for (const Type type : {Type::kQ8_0, Type::kQ4_0, Type::kBF16}) {
    expect_right_at_both_sizes(
        {.value_type = type, .value = [](float value, uint32_t, uint32_t) { return 1e5F + 1e4F * value; }});
  }
  // Scores of either sign in the millions, each far from the next.
  for (const float sign : {1.0F, -1.0F}) {
    expect_right_at_both_sizes(
        {.query = [=](float value, uint32_t, uint32_t i) { return i == 0 ? sign * 1e5F : value; },
         .key = [](float value, uint32_t cell,
                   uint32_t i) { return i == 0 ? 50.0F + cell * 37 % 256 : value; }});
  }
}

// As in models whose keys have a bias: FP16 scores this large would be too coarse.
TEST_P(AttentionTest, ACommonOffsetOfTheScoresChangesNothing) {
  for (const float offset : {-70.0F, 10.0F, 70.0F}) {
    expect_right_at_both_sizes(
        {.query = [=](float value, uint32_t, uint32_t i) { return i == 0 ? offset : value; },
         .key = [](float value, uint32_t, uint32_t i) { return i == 0 ? 40 : value; }});
  }
}

// The simulator completes transfers and HMX jobs in a new order each time.
TEST_P(AttentionTest, EveryRunGivesTheSameBits) {
  for (const uint32_t tokens : {1, 17}) {
    const AttentionCase test_case(*engine_, {.tokens = tokens,
                                             .cells = 1280,
                                             .used = 1100,
                                             .heads = 2,
                                             .kv_heads = 1,
                                             .key_size = 32,
                                             .value_size = 32});
    const std::vector<float> first = run(test_case);
    for (int repeat = 0; repeat < (GetParam().hmx ? 100 : 5); ++repeat) {
      ASSERT_EQ(std::memcmp(run(test_case).data(), first.data(), first.size() * sizeof(float)), 0) << repeat;
    }
  }
}

TEST_P(AttentionTest, FetchesOnlyTheCellsThatItNeeds) {
  if (!on_npu()) GTEST_SKIP() << "the CPU engine has no DMA";
  const auto holes = [](uint32_t, uint32_t cell, uint32_t) { return cell / 64 % 4 == 1 ? 0 : kHidden; };
  for (const Spec& spec :
       {Spec{.used = 5}, Spec{.cells = 1280, .used = 1025, .window = 700},
        Spec{.cells = 512, .used = 257, .heads = 32, .kv_heads = 8, .key_type = Type::kQ8_0},
        Spec{.cells = 1024, .mask = holes}, Spec{.tokens = 40, .cells = 1024, .mask = holes}}) {
    const AttentionCase test_case(*engine_, spec);
    const uint64_t fetched = count("dma.read_bytes", test_case);
    EXPECT_GE(fetched, test_case.needed_cache_bytes());
    // Without HMX, a batch is shared out by rows, and each thread fetches the cells.
    if (spec.tokens == 1 || GetParam().hmx) EXPECT_LE(fetched, test_case.needed_cache_bytes() * 103 / 100);
    EXPECT_LT(test_case.error(test_case.output()), tolerance());
  }
}

TEST_P(AttentionTest, UsesHmxUnlessTheDataIsBeyondFp16) {
  const uint64_t batches = GetParam().hmx ? 1 : 0;
  const auto huge = [](float value, uint32_t, uint32_t) { return value * 1e6F; };
  const auto forty = [](float, uint32_t, uint32_t i) { return i == 0 ? 40.0F : 0.0F; };
  for (const Spec& spec :
       {Spec{}, Spec{.tokens = 27}, Spec{.tokens = 27, .key_type = Type::kQ4_0, .value_type = Type::kQ8_0},
        Spec{.tokens = 27, .soft_cap = 30, .sinks = true}, Spec{.tokens = 27, .alibi = true},
        Spec{.tokens = 27, .query = forty, .key = forty}}) {
    EXPECT_EQ(count("attentions.hmx", AttentionCase(*engine_, spec)), batches);
  }
  const char* vector = on_npu() ? "attentions.hvx" : "attentions.cpu";
  EXPECT_EQ(count(vector, AttentionCase(*engine_, {.tokens = 27, .query = huge})), 1);
}

TEST_P(AttentionTest, HmxRotatesAndNarrowsAndSoDoesItsFallback) {
  const auto rotated = [](uint16_t size, uint32_t tokens, uint32_t used, Type out_type) {
    return Spec{.tokens = tokens,
                .cells = round_up(used, 256U),
                .used = used,
                .heads = 8,
                .key_size = size,
                .value_size = size,
                .key_type = Type::kQ8_0,
                .value_type = Type::kQ8_0,
                .query_rotation = size,
                .out_rotation = 64,
                .out_type = out_type};
  };
  if (!GetParam().hmx) {
    EXPECT_FALSE(AttentionCase(*engine_, rotated(64, 33, 40, Type::kF32)).plan(target()).ok());
    return;
  }
  for (const Spec& spec : {rotated(64, 33, 1100, Type::kBF16), rotated(128, 70, 70, Type::kBF16),
                           rotated(256, 3, 40, Type::kF32)}) {
    EXPECT_EQ(count("attentions.hmx", AttentionCase(*engine_, spec)), 1);
    expect_right(spec, 8);
  }
  // These overflow only once they are rotated, or only before.
  Spec queries = rotated(128, 33, 40, Type::kBF16);
  queries.query = [](float, uint32_t, uint32_t) { return 4000.0F; };
  queries.key = [](float value, uint32_t, uint32_t) { return value * 1e-3F; };
  Spec values = rotated(64, 33, 300, Type::kF32);
  values.query = [](float, uint32_t, uint32_t) { return 0.0F; };
  values.value = [](float value, uint32_t, uint32_t i) { return i == 5 ? 30000 : 3000 * value; };
  for (const Spec& spec : {queries, values}) {
    EXPECT_EQ(count("attentions.hvx", AttentionCase(*engine_, spec)), 1);
    expect_right(spec, 8);
  }
}

TEST_P(AttentionTest, RefusesOperandsThatDoNotFitTogether) {
  using Views = decltype(device::Operands::views);
  const std::vector<std::pair<std::string, void (*)(Views&)>> faults = {
      {"rows of F32", [](Views& views) { views[Attention::kQuery].stride[0] = 8; }},
      {"untiled rows", [](Views& views) { views[Attention::kKeys].stride[1] = 0; }},
      {"head size", [](Views& views) { views[Attention::kKeys].shape[0] = 32; }},
      {"cells or heads", [](Views& views) { views[Attention::kValues].shape[1] = 255; }},
      {"must divide", [](Views& views) { views[Attention::kQuery].shape[2] = 3; }},
      {"in that order", [](Views& views) { views[Attention::kOut].stride[1] = 0; }},
      {"the mask", [](Views& views) { views[Attention::kMask].shape[0] = 255; }},
      {"the sinks", [](Views& views) { views[Attention::kSinks].shape[0] = 3; }},
      {"overlaps", [](Views& views) { views[Attention::kOut].offset = views[Attention::kQuery].offset; }}};
  for (const auto& [reason, spoil] : faults) {
    AttentionCase test_case(*engine_, {.sinks = true});
    spoil(test_case.operands().views);
    EXPECT_NE(test_case.plan(target()).status().message().find(reason), std::string::npos) << reason;
  }
}

TEST(AttentionPlanning, EveryShapeFitsEveryScratchpad) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto one_of = [&](auto... choices) { return std::array{choices...}[random() % sizeof...(choices)]; };
  const auto view = [](Type type, std::array<uint32_t, 4> shape) {
    const uint32_t row = row_bytes(type, shape[0]);
    return device::View{{0, 0, type, 0, shape, {info(type).block_bytes, row * shape[2], row, 0}}, nullptr};
  };
  for (int round = 0; round < 5000; ++round) {
    const device::Target target{73, one_of(1U, 4U, 6U, 8U), one_of(2U, 4U, 8U) * kMiB,
                                device::kNpuWorkspaceBytes, 1};
    const uint32_t size = one_of(32U, 64U, 96U, 256U, 512U, 1024U);
    const uint32_t kv_heads = one_of(1U, 3U, 8U, 40U);
    const uint32_t group = one_of(1U, 4U, 7U, 128U);
    const uint32_t tokens = one_of(1U, 3U, 17U, 512U, 2048U);
    const Type type = one_of(Type::kF16, Type::kQ8_0, Type::kQ4_0, Type::kF32);
    device::Operands operands{};
    operands.views[Attention::kQuery] = view(Type::kF32, {size, tokens, kv_heads * group, 1});
    operands.views[Attention::kKeys] = view(type, {size, one_of(1U, 256U, 4096U, 131072U), kv_heads, 1});
    operands.views[Attention::kValues] = operands[Attention::kKeys];
    for (const compiler::KernelInfo* kernel : compiler::kernels_of(wire::Op::kAttention)) {
      if (kernel->accepts != nullptr && !kernel->accepts(operands, target)) continue;
      operands.kernel = kernel->kernel;
      operands.tuning = kernel->tune(operands, target, compiler::rates_for(target));
      // HMX may find no tiling, which leaves the op to HVX.
      const bool has_matrix_tiling = operands.tuning.as<device::attention::Tiling>().matrix.heads != 0;
      if (kernel->kernel == wire::Kernel::kHmx && !has_matrix_tiling) continue;
      const device::Footprint needs = device::kAttentionOp.footprint(operands, target);
      ASSERT_LE(needs.scratch_bytes, target.op_scratch_bytes()) << round;
      ASSERT_LE(needs.workspace_bytes, target.workspace_bytes) << round;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Engines, AttentionTest, ::testing::ValuesIn(machines()), [](const auto& test) {
  std::string name = test.param.cpu_kernels + test.param.chip;
  std::erase_if(name, [](char letter) { return std::isalnum(letter) == 0; });
  return name;
});

}  // namespace
}  // namespace hexatile::testing
