// Whether both sides, and each of the DSP's units, see the same memory.
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

using View = TestGraph::View;

constexpr uint32_t kRounds = 8;
// The copy op leaves this much to DMA, and less to HVX.
constexpr TestGraph::Shape kDmaShape = {256, 256};

void add_copy(TestGraph& graph, const View& from, const View& to) {
  graph.add(wire::Op::kCopy, 0, {{wire::OneInput::kOut, to}, {wire::OneInput::kInput, from}});
}

// The copy op reads this with scalar loads.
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

// Small and large ranges are maintained differently.
Finding hand_lines_over(Rig& rig) {
  const Npu npu = rig.open(rig.options(Unit::kHvx));
  rig.check(echo({256}), *npu.engine, kRounds / 2);
  return rig.check(echo({4096}), *npu.engine, kRounds / 2);
}

// Scalar loads go through L1, whose line size is not documented.
Finding reuse_scalar_lines(Rig& rig) {
  TestGraph graph;
  for (const uint32_t rows : {3, 8, 31}) {
    const View input = graph.input(Type::kF32, {8, rows});
    add_copy(graph, transposed(input), graph.output(Type::kF32, {rows, 8}, 0));
    graph.temporary(Type::kF32, {2048});  // or the ranges would merge into a large one
  }
  return rig.check(graph, Unit::kHvx, kRounds);
}

void pass_between_units(TestGraph& graph) {
  enum Mover { kScalar, kVector, kDma };
  View from = graph.input(Type::kF32, kDmaShape);
  // Each unit follows each other once.
  for (const Mover mover : {kScalar, kVector, kDma, kScalar, kDma, kVector, kScalar}) {
    const View to = graph.output(Type::kF32, kDmaShape, 1e-5F);
    if (mover == kVector) {
      graph.add(wire::Op::kUnary, wire::Unary{wire::Unary::Kind::kAffine, -1},
                {{wire::Unary::kOut, to}, {wire::Unary::kInput, from}});
    } else {
      add_copy(graph, mover == kScalar ? transposed(from) : from, to);
    }
    from = to;
  }
}

Finding leave_out_host_maintenance(Rig& rig) {
  static auto* const maintain = rig.driver().maintain_cache;
  static bool is_left_out = false;
  rig.driver().maintain_cache = [](const void* data, size_t bytes, uint32_t operations) {
    if (!is_left_out) maintain(data, bytes, operations);
  };
  TestGraph graph;
  const View input = graph.input(Type::kF32, {4096});
  const View output = graph.temporary(Type::kF32, {4096});
  add_copy(graph, input, output);
  const Npu npu = rig.open(rig.options(Unit::kHvx));
  TestGraph::Instance instance = must(graph.instantiate(*npu.engine));

  bool is_coherent = true;
  for (uint32_t round = 0; is_coherent && round < kRounds; ++round) {
    instance.write_inputs(round);
    const std::vector<float> written = instance.read(input);
    const Status ran = instance.run();
    if (rig.violation().ok()) must(ran);
    is_coherent = ran.ok() && instance.read(output) == written;
    is_left_out = true;  // not in the first round, which also hands the program over
  }
  // To the simulator, what was left out on purpose is a bug.
  rig.driver().fatal_error = nullptr;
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
       hand_lines_over},
      {"l1-lines",
       {"host-cache"},
       "Do the DSP's scalar loads see a small write of the host's?",
       kUseTheCpu,
       reuse_scalar_lines},
      {"io-coherence",
       {"host-cache"},
       "Is the NPU coherent with the CPU's cache?",
       kUseTheCpu,
       leave_out_host_maintenance},
      comparison("dma-copy", "host-cache", "Does DMA copy from memory to memory?", kUseTheCpu, Unit::kHvx,
                 [](TestGraph& graph) { graph = echo(kDmaShape); }),
      comparison("dma-to-vtcm", "dma-copy", "Does DMA bring weights into VTCM, whole and by strided rows?",
                 kUseTheCpu, Unit::kHvx,
                 [](TestGraph& graph) {
                   add_matmul(graph, graph.weights(Type::kF32, {256, 128}), 1, 1e-3F);
                   View strided = graph.input(Type::kF32, {320, 128});
                   strided.shape[0] = 256;
                   add_matmul(graph, strided, 1, 1e-3F);
                 }),
      comparison("memory-order", "dma-copy", "Do scalar code, HVX and DMA each see the others' stores?",
                 kUseTheCpu, Unit::kHvx, pass_between_units),
  };
}

}  // namespace hexatile::tool::doctor
