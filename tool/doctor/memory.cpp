// Probes of cache coherence between the host and the DSP's scalar, vector and DMA units.
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

using View = TestGraph::View;

constexpr uint32_t kRounds = 8;
// The copy op uses DMA for a tensor of this size, and HVX for small ones.
constexpr TestGraph::Shape kDmaShape = {256, 256};

void add_copy(TestGraph& graph, const View& from, const View& to) {
  graph.add(wire::Op::kCopy, 0, {{wire::OneInput::kOut, to}, {wire::OneInput::kInput, from}});
}

// The copy op reads a transposed view with scalar loads.
View transposed(View view) {
  std::swap(view.shape[0], view.shape[1]);
  std::swap(view.stride[0], view.stride[1]);
  return view;
}

TestGraph echo(const TestGraph::Shape& shape) {
  TestGraph graph;
  const View input = graph.input(Type::kF32, shape);
  add_copy(graph, input, graph.output(Type::kF32, shape, 0));
  return graph;
}

// Cache maintenance differs between small and large ranges, so both are tested.
Finding exchange_cache_lines(ProbeContext& ctx) {
  const Npu npu = ctx.open(ctx.options(Unit::kHvx));
  ctx.check(echo({256}), *npu.engine, kRounds / 2);
  return ctx.check(echo({4096}), *npu.engine, kRounds / 2);
}

// Scalar loads go through L1, whose line size is not documented.
Finding reuse_scalar_lines(ProbeContext& ctx) {
  TestGraph graph;
  for (const uint32_t rows : {3, 8, 31}) {
    const View input = graph.input(Type::kF32, {8, rows});
    add_copy(graph, transposed(input), graph.output(Type::kF32, {rows, 8}, 0));
    graph.temporary(Type::kF32, {2048});  // a gap, so that the small ranges do not merge
  }
  return ctx.check(graph, Unit::kHvx, kRounds);
}

void pass_between_units(TestGraph& graph) {
  enum Copier { kScalar, kVector, kDma };
  View from = graph.input(Type::kF32, kDmaShape);
  // Each unit reads the output of each other unit once.
  for (const Copier copier : {kScalar, kVector, kDma, kScalar, kDma, kVector, kScalar}) {
    const View to = graph.output(Type::kF32, kDmaShape, 1e-5F);
    if (copier == kVector) {
      graph.add(wire::Op::kUnary, wire::Unary{wire::Unary::Kind::kAffine, -1},
                {{wire::Unary::kOut, to}, {wire::Unary::kInput, from}});
    } else {
      add_copy(graph, copier == kScalar ? transposed(from) : from, to);
    }
    from = to;
  }
}

Finding skip_host_maintenance(ProbeContext& ctx) {
  static auto* const maintain = ctx.driver().maintain_cache;
  static bool is_skipped = false;
  ctx.driver().maintain_cache = [](const void* data, size_t bytes, uint32_t operations) {
    if (!is_skipped) maintain(data, bytes, operations);
  };
  TestGraph graph;
  const View input = graph.input(Type::kF32, {4096});
  const View output = graph.temporary(Type::kF32, {4096});
  add_copy(graph, input, output);
  const Npu npu = ctx.open(ctx.options(Unit::kHvx));
  TestGraph::Instance instance = must(graph.instantiate(*npu.engine));

  bool is_coherent = true;
  for (uint32_t round = 0; is_coherent && round < kRounds; ++round) {
    instance.write_inputs(round);
    const std::vector<float> written = instance.read(input);
    const Status ran = instance.run();
    if (ctx.violation().ok()) must(ran);
    is_coherent = ran.ok() && instance.read(output) == written;
    is_skipped = true;  // the first round needs maintenance, to upload the program
  }
  // The simulator would report the skipped maintenance as a bug.
  ctx.driver().fatal_error = nullptr;
  return {.detail = is_coherent ? "yes, as far as a small copy shows"
                                : "no, so the host's cache maintenance matters",
          .figures = {{"coherent", is_coherent ? 1 : 0}}};
}

}  // namespace

Probes memory_probes() {
  return {
      {"host-cache",
       {"queue"},
       "Does each side see what the other wrote, in lines that it has cached?",
       kUseTheCpu,
       exchange_cache_lines},
      {"l1-lines",
       {"host-cache"},
       "Do the DSP's scalar loads see a small write of the host's?",
       kUseTheCpu,
       reuse_scalar_lines},
      {"io-coherence",
       {"host-cache"},
       "Is the NPU coherent with the CPU's cache?",
       kUseTheCpu,
       skip_host_maintenance},
      comparison_probe("dma-copy", "host-cache", "Does DMA copy from memory to memory?", kUseTheCpu,
                       Unit::kHvx, [](TestGraph& graph) { graph = echo(kDmaShape); }),
      comparison_probe("dma-to-vtcm", "dma-copy",
                       "Does DMA bring weights into VTCM, whole and by strided rows?", kUseTheCpu, Unit::kHvx,
                       [](TestGraph& graph) {
                         add_matmul(graph, graph.weights(Type::kF32, {256, 128}), 1, 1e-3F);
                         View strided = graph.input(Type::kF32, {320, 128});
                         strided.shape[0] = 256;
                         add_matmul(graph, strided, 1, 1e-3F);
                       }),
      comparison_probe("memory-order", "dma-copy", "Do scalar code, HVX and DMA each see the others' stores?",
                       kUseTheCpu, Unit::kHvx, pass_between_units),
  };
}

}  // namespace hexatile::tool::doctor
