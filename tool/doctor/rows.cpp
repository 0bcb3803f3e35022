// Probes of every kind of every op except matmul and attention.
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

using namespace wire;
using Shape = TestGraph::Shape;
using View = TestGraph::View;

constexpr float kTolerance = 1e-4F;
constexpr Shape kRows = {200, 3, 2};  // a row is not a whole number of vectors

View in(TestGraph& graph, Shape shape = kRows, TestGraph::Pattern pattern = {}) {
  return graph.input(Type::kF32, shape, std::move(pattern));
}
View out(TestGraph& graph, Shape shape = kRows) { return graph.output(Type::kF32, shape, kTolerance); }

float wide(uint32_t, float noise) { return 4 * noise; }
float positive(uint32_t, float noise) { return 1.5F + noise; }

// Indices that count down from count - 1 to 0, repeatedly.
View indices(TestGraph& graph, Shape shape, uint32_t count) {
  return graph.input(Type::kI32, shape, [count](uint32_t index, float) {
    return static_cast<float>(count - 1 - index % count);
  });
}

template <class Kind, class Add>
void for_each_kind(Add add, uint32_t first = 0) {
  for (uint32_t kind = first; kind < static_cast<uint32_t>(Kind::kCount); ++kind)
    add(static_cast<Kind>(kind));
}

void add_norms(TestGraph& graph) {
  for_each_kind<Norm::Kind>([&](Norm::Kind kind) {
    graph.add(Op::kNorm, Norm{kind, 1e-5F},
              {{Norm::kOut, out(graph)},
               {Norm::kInput, in(graph)},
               {Norm::kWeight, in(graph, {kRows[0]})},
               {Norm::kBias, in(graph, {kRows[0]})}});
  });
}

void add_rope_angles(TestGraph& graph) {
  const Rope rope{.layout = Rope::Layout::kHalves,
                  .rotated = 64,
                  .frequency_ratio = 0.75F,
                  .frequency_scale = 1,
                  .magnitude = 1};
  graph.add(Op::kRopeAngles, rope,
            {{Rope::kOut, graph.output(Type::kF32, {2 * rope.angles(), 1, 3}, 10 * kTolerance)},
             {Rope::kPositions, graph.input(Type::kI32, {3}, [](uint32_t index, float) {
                return static_cast<float>(index * 997);
              })}});
}

void add_ropes(TestGraph& graph) {
  constexpr Shape kHeads = {80, 2, 3};
  const auto far_apart = [](uint32_t index, float) { return static_cast<float>(index * 997); };
  for_each_kind<Rope::Layout>([&](Rope::Layout layout) {
    const Rope rope{.layout = layout,
                    .rotated = 64,
                    .frequency_ratio = 0.75F,
                    .frequency_scale = 1,
                    .magnitude = 1,
                    .sections = {12, 10, 10, 0}};
    graph.add(Op::kRope, rope,
              {{Rope::kOut, graph.output(Type::kF32, kHeads, 10 * kTolerance)},
               {Rope::kInput, in(graph, kHeads)},
               {Rope::kPositions, graph.input(Type::kI32, {4 * kHeads[2]}, far_apart)}});
  });
}

void add_binaries(TestGraph& graph) {
  for_each_kind<Binary::Kind>([&](Binary::Kind kind) {
    graph.add(Op::kBinary, Binary{kind},
              {{Binary::kOut, out(graph)},
               {Binary::kLeft, kind == Binary::Kind::kRepeat ? View{} : in(graph)},
               {Binary::kRight, in(graph, {kRows[0]}, positive)}});
  });
}

void add_unaries(TestGraph& graph) {
  for_each_kind<Unary::Kind>([&](Unary::Kind kind) {
    graph.add(
        Op::kUnary, Unary{kind, 0.75F, 2},
        {{Unary::kOut, out(graph)},
         {Unary::kInput,
          in(graph, kRows, kind == Unary::Kind::kSqrt || kind == Unary::Kind::kLog ? positive : wide)}});
  });
}

void add_glus(TestGraph& graph) {
  const auto add = [&](Activation activation) {
    graph.add(Op::kGlu, Glu{activation},
              {{Glu::kOut, out(graph)}, {Glu::kGate, in(graph, kRows, wide)}, {Glu::kUp, in(graph)}});
  };
  for_each_kind<Activation>(add, static_cast<uint32_t>(Activation::kRelu));
}

void add_softmax(TestGraph& graph) {
  graph.add(Op::kSoftmax, Softmax{.scale = 2},
            {{Softmax::kOut, out(graph)},
             {Softmax::kInput, in(graph, kRows, wide)},
             {Softmax::kMask, graph.input(Type::kF16, {kRows[0], kRows[1]})},
             {Softmax::kSinks, in(graph, {kRows[2]})}});
}

// Decodes each cache type and encodes the result again. No value then lies between two codes, where engines
// may round differently.
void add_copies(TestGraph& graph) {
  constexpr Shape kBlocks = {96, 3};
  for (size_t index = 0; index < kTypes.size(); ++index) {
    const auto type = static_cast<Type>(index);
    if (!tiles::can_encode(type)) continue;
    const View floats = out(graph, kBlocks);
    graph.add(Op::kCopy, 0, {{OneInput::kOut, floats}, {OneInput::kInput, graph.input(type, kBlocks)}});
    graph.add(Op::kCopy, 0,
              {{OneInput::kOut, graph.output(type, kBlocks, 2e-3F)}, {OneInput::kInput, floats}});
  }
}

void add_get_rows(TestGraph& graph) {
  graph.add(Op::kGetRows, 0,
            {{Indexed::kOut, out(graph, {256, 70})},
             {Indexed::kTable, graph.weights(Type::kQ4_0, {256, 70})},
             {Indexed::kIndices, indices(graph, {70}, 70)}});
}

void add_set_rows(TestGraph& graph) {
  graph.add(Op::kSetRows, 0,
            {{Indexed::kOut, graph.output(Type::kF16, {200, 5}, 2e-3F)},
             {Indexed::kTable, in(graph, {200, 5})},
             {Indexed::kIndices, indices(graph, {5}, 5)}});
}

void add_add_rows(TestGraph& graph) {
  graph.add(Op::kAddRows, 0,
            {{Indexed::kOut, out(graph)},
             {Indexed::kTable, in(graph, {kRows[0], 4})},
             {Indexed::kIndices, indices(graph, {kRows[1], kRows[2]}, 4)},
             {Indexed::kAddend, in(graph)}});
}

void add_sum_rows(TestGraph& graph) {
  graph.add(Op::kSumRows, 0,
            {{OneInput::kOut, out(graph, {1, kRows[1], kRows[2]})}, {OneInput::kInput, in(graph)}});
}

void add_sorts(TestGraph& graph) {
  for (const uint32_t descending : {0, 1})
    graph.add(Op::kSort, Sort{descending},
              {{Sort::kOut, graph.output(Type::kI32, kRows, 0)}, {Sort::kInput, in(graph)}});
}

void add_hadamards(TestGraph& graph) {
  for (const uint32_t length : {16, 64, 256}) {
    graph.add(Op::kHadamard, 0,
              {{OneInput::kOut, out(graph, {length, 3})}, {OneInput::kInput, in(graph, {length, 3})}});
  }
}

void add_short_conv(TestGraph& graph) {
  graph.add(Op::kShortConv, 0,
            {{ShortConv::kOut, out(graph, {40, 5})},
             {ShortConv::kInput, in(graph, {8, 40})},
             {ShortConv::kTaps, in(graph, {4, 40})}});
}

void add_causal_conv(TestGraph& graph) {
  graph.add(Op::kCausalConv, CausalConv{.applies_silu = 1},
            {{Recurrence::kOut, out(graph, {128, 5})},
             {Recurrence::kNewState, out(graph, {3 * 128})},
             {Recurrence::kState, in(graph, {3 * 128})},
             {CausalConv::kInput, in(graph, {128, 5})},
             {CausalConv::kTaps, in(graph, {4, 128})}});
}

void add_delta_net(TestGraph& graph) {
  constexpr Shape kValues = {128, 2, 3};
  constexpr Shape kScalars = {1, 2, 3};
  constexpr Shape kStates = {128 * 128 * 2};
  graph.add(Op::kDeltaNet, DeltaNet{.norm = {.scale = 1}},
            {{Recurrence::kOut, out(graph, kValues)},
             {Recurrence::kNewState, out(graph, kStates)},
             {Recurrence::kState, in(graph, kStates)},
             {DeltaNet::kQuery, in(graph, kValues)},
             {DeltaNet::kKey, in(graph, kValues)},
             {DeltaNet::kValue, in(graph, kValues)},
             {DeltaNet::kGate, in(graph, kScalars)},
             {DeltaNet::kBeta, in(graph, kScalars)}});
}

void add_linear_attentions(TestGraph& graph) {
  constexpr uint32_t kKeys = 18;
  constexpr Shape kValues = {72, 2, 3};
  constexpr Shape kKeyRows = {kKeys, 2, 3};
  constexpr Shape kStates = {kKeys * 72 * 2};
  const auto add = [&](Shape decay, TestGraph::Slots slots) {
    slots.insert(slots.end(), {{Recurrence::kOut, out(graph, kValues)},
                               {Recurrence::kNewState, out(graph, kStates)},
                               {Recurrence::kState, in(graph, kStates)},
                               {LinearAttention::kValue, in(graph, kValues)},
                               {LinearAttention::kQuery, in(graph, kKeyRows)},
                               {LinearAttention::kKey, in(graph, kKeyRows)},
                               {LinearAttention::kDecay, in(graph, decay)}});
    graph.add(Op::kLinearAttention, LinearAttention{}, slots);
  };
  add({1, 2, 3}, {});
  add(kKeyRows, {{LinearAttention::kBonus, in(graph, {kKeys, 2})}});
  add(kKeyRows,
      {{LinearAttention::kRecall, in(graph, kKeyRows)}, {LinearAttention::kFeedback, in(graph, kKeyRows)}});
  add(kValues, {{LinearAttention::kRates, in(graph, {kKeys, 72, 2})}});
}

void add_band(TestGraph& graph) {
  graph.add(Op::kBand, Band{-1, 70, 2}, {{Band::kOut, out(graph)}, {Band::kInput, in(graph)}});
}

constexpr Window kWindow{.size = {3, 2, 1}, .stride = {2, 1, 1}, .padding = {1, 0, 0}};

void add_unfold(TestGraph& graph) {
  graph.add(Op::kUnfold, Unfold{kWindow},
            {{Unfold::kOut, out(graph, {3 * 2 * 7, 200})}, {Unfold::kInput, in(graph, {200, 3, 1, 7})}});
}

void add_pools(TestGraph& graph) {
  for_each_kind<Pool::Kind>([&](Pool::Kind kind) {
    graph.add(
        Op::kPool, Pool{kind, kWindow},
        {{Pool::kOut, out(graph, {100, 2, 2})}, {Pool::kInput, in(graph)}, {Pool::kTaps, in(graph, {3, 2})}});
  });
}

void add_resamples(TestGraph& graph) {
  for_each_kind<Resample::Filter>([&](Resample::Filter filter) {
    graph.add(Op::kResample, Resample{filter, 7.0F / 3, 0.5F},
              {{Resample::kOut, out(graph, {200, 7, 2})}, {Resample::kInput, in(graph)}});
  });
}

constexpr std::pair<Op, void (*)(TestGraph&)> kRowOps[] = {
    {Op::kNorm, add_norms},
    {Op::kRope, add_ropes},
    {Op::kRopeAngles, add_rope_angles},
    {Op::kBinary, add_binaries},
    {Op::kUnary, add_unaries},
    {Op::kGlu, add_glus},
    {Op::kSoftmax, add_softmax},
    {Op::kCopy, add_copies},
    {Op::kGetRows, add_get_rows},
    {Op::kSetRows, add_set_rows},
    {Op::kAddRows, add_add_rows},
    {Op::kSumRows, add_sum_rows},
    {Op::kSort, add_sorts},
    {Op::kHadamard, add_hadamards},
    {Op::kShortConv, add_short_conv},
    {Op::kCausalConv, add_causal_conv},
    {Op::kDeltaNet, add_delta_net},
    {Op::kLinearAttention, add_linear_attentions},
    {Op::kBand, add_band},
    {Op::kUnfold, add_unfold},
    {Op::kPool, add_pools},
    {Op::kResample, add_resamples},
};

// An op that is not listed above is taken to have no parameters, and to map F32 rows to rows of the same
// shape.
std::function<void(TestGraph&)> commands_for(Op op) {
  const auto* listed = std::ranges::find(kRowOps, op, [](const auto& row) { return row.first; });
  if (listed != std::end(kRowOps)) return listed->second;
  return [op](TestGraph& graph) {
    graph.add(op, 0, {{OneInput::kOut, out(graph)}, {OneInput::kInput, in(graph)}});
  };
}

}  // namespace

Probes row_probes() {
  Probes probes;
  for (uint32_t index = 0; index < static_cast<uint32_t>(Op::kCount); ++index) {
    const auto op = static_cast<Op>(index);
    if (op == Op::kMatmul || op == Op::kAttention) continue;  // they have probes of their own
    if (op == Op::kChain) continue;                           // it only runs other ops
    const char* name = device::rules_of(op).name;
    probes.push_back(comparison_probe(
        fmt::format("op-{}", name), "host-cache", fmt::format("Is every kind of {} right on HVX?", name),
        "leave its ops to llama.cpp with --decline, or " + std::string(kUseTheCpu), Unit::kHvx,
        commands_for(op)));
  }
  return probes;
}

}  // namespace hexatile::tool::doctor
