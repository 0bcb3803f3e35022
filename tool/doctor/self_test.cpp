// Probes of the self-test, and of its assumptions about HVX and HMX arithmetic.
#include <fmt/ranges.h>

#include "base/log.h"
#include "kernels/hmx/kernels.h"
#include "runtime/npu/self_test.h"
#include "runtime/stats.h"
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

constexpr uint32_t kFirstExactVersion = 79;
constexpr uint32_t kTokens = 64;  // enough for HMX
constexpr const char* kFp16TakesOver =
    "Hexatile leaves integer HMX out if its self-test fails; attach the report to a bug";
constexpr const char* kUseHighPrecision = "use --precision high, and attach the report to a bug";

// Up to v75 the last bit of a qfloat is always 1, so that 1.5 times 1 comes out a little high.
bool has_exact_qfloat(ProbeContext& ctx, runtime::Engine& engine) {
  using wire::Binary;
  TestGraph graph;
  const auto constant = [&](float value) {
    return graph.input(Type::kF32, {32}, [value](uint32_t, float) { return value; });
  };
  const TestGraph::View product = graph.output(Type::kF32, {32}, 1e-6F);
  graph.add(wire::Op::kBinary, Binary{Binary::Kind::kMultiply},
            {{Binary::kOut, product}, {Binary::kLeft, constant(1.5F)}, {Binary::kRight, constant(1)}});
  ctx.check(graph, engine, 1);
  TestGraph::Instance instance = must(graph.instantiate(engine));
  instance.write_inputs(0);
  must(instance.run());
  return instance.read(product)[0] == 1.5F;
}

std::string rounding(bool is_exact) {
  return is_exact ? "qfloat rounds as IEEE does" : "qfloat's last bit is always 1";
}

Finding round_qfloat(ProbeContext& ctx) {
  const bool is_exact = has_exact_qfloat(ctx, *ctx.open(ctx.options(Unit::kHvx)).engine);
  const uint32_t version = ctx.capabilities().hexagon_version;
  Finding finding{.detail = rounding(is_exact), .figures = {{"exact", is_exact ? 1 : 0}}};
  if (version != 0 && is_exact != (version >= kFirstExactVersion)) {
    finding.verdict = Verdict::kWarning;
    finding.detail += fmt::format(", which was not expected of a v{}", version);
  }
  return finding;
}

Finding run_library(ProbeContext& ctx, uint32_t version) {
  npu::SessionOptions options = ctx.options(Unit::kHvx);
  options.library_version = version;
  const Npu npu = ctx.open(options);
  ctx.check(npu::self_test(1), *npu.engine);
  return {.detail = fmt::format("the v{} library passes the self-test, and {}", version,
                                rounding(has_exact_qfloat(ctx, *npu.engine)))};
}

Finding run_oldest_library(ProbeContext& ctx) {
  if (ctx.capabilities().hexagon_version < kFirstExactVersion) return {Verdict::kSkipped, "only for v79 on"};
  return run_library(ctx, npu::kDefaultVersion);
}

Finding run_on_newer_chip(ProbeContext& ctx) {
  const uint32_t library = ctx.options(Unit::kHvx).library_version;
  if (ctx.capabilities().hexagon_version <= library)
    return {Verdict::kSkipped, "this chip has its own library"};
  return run_library(ctx, library);
}

// All products are positive, so that the error of an accumulator that drops bits adds up.
void add_long_sum(TestGraph& graph) {
  const auto positive = [](uint32_t, float noise) { return 1 + noise * noise; };
  add_matmul(graph, graph.weights(Type::kF16, {4096, 64}, tiles::encode_row, positive), 32, 2e-3F, positive);
}

// Every weight and input is the largest, so the sums need all 32 bits. Rows alternate in sign.
void add_largest_sums(TestGraph& graph) {
  constexpr uint32_t kInputs = kernels::kMaxIntegerInputs;
  const auto by_row = [](uint32_t index, float) { return index / kInputs % 2 == 0 ? 1.0F : -1.0F; };
  add_matmul(graph, graph.weights(Type::kQ8_0, {kInputs, 64}, tiles::encode_row, by_row), kTokens, 2e-3F,
             [](uint32_t, float) { return 0.999F; });
}

// The sums are small beside the largest input, which meets only zeros, so they lie in the lowest bytes.
void add_smallest_sums(TestGraph& graph) {
  const auto skips_a_block = [](uint32_t index, float noise) { return index % 256 < 32 ? 0 : noise; };
  add_matmul(graph, graph.weights(Type::kQ8_0, {256, 64}, tiles::encode_row, skips_a_block), kTokens, 0.03F,
             [](uint32_t index, float noise) { return index % 256 == 0 ? 100 : noise; });
}

// Attention must detect scores beyond FP16's range and use HVX, whether HMX saturates or gives infinity.
Finding overflow_halves(ProbeContext& ctx) {
  TestGraph graph;
  add_matmul(graph, graph.weights(Type::kF16, {256, 128}), kTokens, 0.01F,
             [](uint32_t, float noise) { return 1e20F * noise; });
  npu::add_attention(graph, {.tokens = 32, .queries_and_keys = [](uint32_t, float) { return 128.0F; }});
  return ctx.check(graph, *ctx.open(ctx.options(Unit::kHmx)).engine);
}

// Opens the engine as the plugin does. A fall-back to the CPU engine is a failure.
Finding start_up(ProbeContext& ctx) {
  static std::vector<std::string> warnings;
  set_log_sink([](std::string_view line) { warnings.emplace_back(line); });
  ctx.driver();  // loaded so that its fatal errors are reported
  ctx.settings().compute = Compute::kNpu;
  const auto engine = must(runtime::open_engine(ctx.settings()));
  // One prefill, and then several decode steps.
  ctx.check(npu::self_test(npu::kHmxSelfTestTokens), *engine, 1);
  ctx.check(npu::self_test(1), *engine, 16);
  Finding finding{.detail = engine->description()};
  if (!warnings.empty()) {
    finding.verdict = Verdict::kWarning;
    finding.detail += fmt::format(": {}", fmt::join(warnings, "; "));
  }
  if (!engine->target({}).is_npu() || runtime::stats::value("npu.faults") != 0)
    finding.verdict = Verdict::kFailed;
  return finding;
}

}  // namespace

Probes self_test_probes() {
  return {
      {"qfloat",
       {"host-cache"},
       "Do HVX floats round as their generation is said to?",
       kReportIt,
       round_qfloat},
      comparison_probe("self-test-hvx", "dma-to-vtcm", "Does the start-up self-test pass on HVX?", kUseTheCpu,
                       Unit::kHvx, [](TestGraph& graph) { graph = npu::self_test(1); }),
      {"hmx-words",
       {"hmx-lock", "self-test-hvx"},
       "Do HMX instructions, emitted as raw words, multiply and keep negative results?",
       kHvxTakesOver,
       [](ProbeContext& ctx) {
         TestGraph graph;
         add_matmul(graph, graph.weights(Type::kF16, {256, 128}), kTokens, 2e-3F);
         return ctx.check(graph, Unit::kHmx);
       }},
      comparison_probe("self-test-hmx", "hmx-words", "Does the start-up self-test pass on HMX?",
                       kHvxTakesOver, Unit::kHmx,
                       [](TestGraph& graph) { graph = npu::self_test(npu::kHmxSelfTestTokens); }),
      comparison_probe("hmx-accumulator", "hmx-words", "Does HMX keep its precision over 4096 products?",
                       kUseTheCpu, Unit::kHmx, add_long_sum),
      {"hmx-overflow",
       {"self-test-hmx"},
       "Are results right when values are beyond the range of FP16?",
       kUseTheCpu,
       overflow_halves},
      {"integer-words",
       {"hmx-lock", "self-test-hvx"},
       "Do the integer instructions multiply 64 columns at once, into two accumulators?",
       kFp16TakesOver,
       [](ProbeContext& ctx) {
         TestGraph graph;
         add_matmul(graph, graph.weights(Type::kQ8_0, {256, 128}), kTokens, 0.015F);
         return ctx.check(graph, Unit::kIntegerHmx);
       }},
      comparison_probe("self-test-integer", "integer-words",
                       "Does the start-up self-test pass on integer HMX?", kFp16TakesOver, Unit::kIntegerHmx,
                       [](TestGraph& graph) { graph = npu::self_test(npu::kHmxSelfTestTokens); }),
      comparison_probe("integer-high-bytes", "integer-words",
                       "Does integer HMX hold 32 bits, and does its convert wrap?", kUseHighPrecision,
                       Unit::kIntegerHmx, add_largest_sums),
      comparison_probe("integer-low-bytes", "integer-words",
                       "Does a retained accumulator give the exact low bytes of a sum?", kUseHighPrecision,
                       Unit::kIntegerHmx, add_smallest_sums),
      {"oldest-library",
       {"self-test-hvx"},
       "Which qfloat does the v73 library get on a v79 or later?",
       "it is used only if the driver does not name the chip; attach the report to a bug",
       run_oldest_library},
      {"newer-chip",
       {"host-cache"},
       "Does a chip with no library of its own run an older one?",
       kUseTheCpu,
       run_on_newer_chip},
      comparison_probe("long-graph", "self-test-hvx", "Does a graph of several batches run in order?",
                       kUseTheCpu, Unit::kHvx, [](TestGraph& graph) { graph = chain_of(400); }),
      {"start-up",
       {"self-test-hvx"},
       "Does Hexatile's own start-up choose the NPU, and stay on it?",
       "see the probes above; if they are all ok, attach the report to a bug",
       start_up},
  };
}

}  // namespace hexatile::tool::doctor
