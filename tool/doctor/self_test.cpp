// The self-test, and what it takes for granted of HVX and HMX.
#include <fmt/ranges.h>

#include "base/log.h"
#include "runtime/npu/self_test.h"
#include "runtime/stats.h"
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

constexpr uint32_t kFirstExactVersion = 79;
constexpr uint32_t kTokens = 64;  // enough for HMX

// Up to v75 the last bit of a qfloat is always 1, so that 1.5 times 1 comes out a little high.
bool has_exact_qfloat(Rig& rig, runtime::Engine& engine) {
  using wire::Binary;
  TestGraph graph;
  const auto constant = [&](float value) {
    return graph.input(Type::kF32, {32}, [value](uint32_t, float) { return value; });
  };
  const TestGraph::View product = graph.output(Type::kF32, {32}, 1e-6F);
  graph.add(wire::Op::kBinary, Binary{Binary::Kind::kMultiply},
            {{Binary::kOut, product}, {Binary::kLeft, constant(1.5F)}, {Binary::kRight, constant(1)}});
  rig.check(graph, engine, 1);
  TestGraph::Instance instance = must(graph.instantiate(engine));
  instance.write_inputs(0);
  must(instance.run());
  return instance.read(product)[0] == 1.5F;
}

std::string rounding(bool is_exact) {
  return is_exact ? "qfloat rounds as IEEE does" : "qfloat's last bit is always 1";
}

Finding round_qfloat(Rig& rig) {
  const bool is_exact = has_exact_qfloat(rig, *rig.open(rig.options(Unit::kHvx)).engine);
  const uint32_t version = rig.capabilities().hexagon_version;
  Finding finding{.detail = rounding(is_exact), .figures = {{"exact", is_exact ? 1 : 0}}};
  if (version != 0 && is_exact != (version >= kFirstExactVersion)) {
    finding.verdict = Verdict::kWarning;
    finding.detail += fmt::format(", which was not expected of a v{}", version);
  }
  return finding;
}

Finding run_library(Rig& rig, uint32_t version) {
  npu::SessionOptions options = rig.options(Unit::kHvx);
  options.library_version = version;
  const Npu npu = rig.open(options);
  rig.check(npu::self_test(1), *npu.engine);
  return {.detail = fmt::format("the v{} library passes the self-test, and {}", version,
                                rounding(has_exact_qfloat(rig, *npu.engine)))};
}

Finding run_oldest_library(Rig& rig) {
  if (rig.capabilities().hexagon_version < kFirstExactVersion) return {Verdict::kSkipped, "only for v79 on"};
  return run_library(rig, npu::kOldestVersion);
}

Finding run_on_newer_chip(Rig& rig) {
  const uint32_t library = rig.options(Unit::kHvx).library_version;
  if (rig.capabilities().hexagon_version <= library)
    return {Verdict::kSkipped, "this chip has its own library"};
  return run_library(rig, library);
}

// Products of one sign, so that an accumulator that drops bits falls ever further behind.
void add_long_sum(TestGraph& graph) {
  const auto positive = [](uint32_t, float noise) { return 1 + noise * noise; };
  add_matmul(graph, graph.weights(Type::kF16, {4096, 64}, tiles::encode_row, positive), 32, 2e-3F, positive);
}

// Attention must notice such scores and go to HVX, whether HMX saturates them or makes them infinite.
Finding overflow_halves(Rig& rig) {
  TestGraph graph;
  add_matmul(graph, graph.weights(Type::kF16, {256, 128}), kTokens, 0.01F,
             [](uint32_t, float noise) { return 1e20F * noise; });
  npu::add_attention(graph, {.tokens = 32, .queries_and_keys = [](uint32_t, float) { return 128.0F; }});
  return rig.check(graph, *rig.open(rig.options(Unit::kHmx)).engine);
}

// As the plugin does it, but with no CPU engine to hide behind.
Finding start_up(Rig& rig) {
  static std::vector<std::string> complaints;
  set_log_sink([](std::string_view line) { complaints.emplace_back(line); });
  rig.driver();  // for its violations
  rig.settings().compute = Compute::kNpu;
  const auto engine = must(runtime::open_engine(rig.settings()));
  // A prompt, then some tokens.
  rig.check(npu::self_test(npu::kHmxSelfTestTokens), *engine, 1);
  rig.check(npu::self_test(1), *engine, 16);
  Finding finding{.detail = engine->description()};
  if (!complaints.empty()) {
    finding.verdict = Verdict::kWarning;
    finding.detail += fmt::format(": {}", fmt::join(complaints, "; "));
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
       kOnlyReport,
       round_qfloat},
      comparison("self-test-hvx", "dma-to-vtcm", "Does the start-up self-test pass on HVX?", kUseTheCpu,
                 Unit::kHvx, [](TestGraph& graph) { graph = npu::self_test(1); }),
      {"hmx-words",
       {"hmx-lock", "self-test-hvx"},
       "Do HMX instructions, emitted as raw words, multiply and keep negative results?",
       kHvxTakesOver,
       [](Rig& rig) {
         TestGraph graph;
         add_matmul(graph, graph.weights(Type::kF16, {256, 128}), kTokens, 2e-3F);
         return rig.check(graph, Unit::kHmx);
       }},
      comparison("self-test-hmx", "hmx-words", "Does the start-up self-test pass on HMX?", kHvxTakesOver,
                 Unit::kHmx, [](TestGraph& graph) { graph = npu::self_test(npu::kHmxSelfTestTokens); }),
      comparison("hmx-accumulator", "hmx-words", "Does HMX keep its precision over 4096 products?",
                 kUseTheCpu, Unit::kHmx, add_long_sum),
      {"hmx-overflow",
       {"self-test-hmx"},
       "Are results right when values are beyond the range of FP16?",
       kUseTheCpu,
       overflow_halves},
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
      comparison("long-graph", "self-test-hvx", "Does a graph of several batches run in order?", kUseTheCpu,
                 Unit::kHvx, [](TestGraph& graph) { graph = chain_of(400); }),
      {"start-up",
       {"self-test-hvx"},
       "Does Hexatile's own start-up choose the NPU, and stay on it?",
       "see the probes above; if they are all ok, attach the report to a bug",
       start_up},
  };
}

}  // namespace hexatile::tool::doctor
