// Every op but matmul and attention, in each of its kinds.
#include "tool/doctor/rig.h"

namespace hexatile::tool::doctor {
namespace {

using namespace wire;
using Shape = Trial::Shape;
using View = Trial::View;

constexpr float kTolerance = 1e-4F;
constexpr Shape kRows = {200, 3, 2};  // no whole number of vectors

View in(Trial& trial, Shape shape = kRows, Trial::Pattern pattern = {}) {
  return trial.input(Type::kF32, shape, std::move(pattern));
}
View out(Trial& trial, Shape shape = kRows) { return trial.output(Type::kF32, shape, kTolerance); }

float wide(uint32_t, float noise) { return 4 * noise; }
float positive(uint32_t, float noise) { return 1.5F + noise; }

// From count - 1 down to 0, over and over.
View indices(Trial& trial, Shape shape, uint32_t count) {
  return trial.input(Type::kI32, shape, [count](uint32_t index, float) {
    return static_cast<float>(count - 1 - index % count);
  });
}

template <class Kind, class Add>
void for_each_kind(Add add, uint32_t first = 0) {
  for (uint32_t kind = first; kind < static_cast<uint32_t>(Kind::kCount); ++kind)
    add(static_cast<Kind>(kind));
}

void add_norms(Trial& trial) {
  for_each_kind<Norm::Kind>([&](Norm::Kind kind) {
    trial.add(Op::kNorm, Norm{kind, 1e-5F},
              {{Norm::kOut, out(trial)},
               {Norm::kInput, in(trial)},
               {Norm::kWeight, in(trial, {kRows[0]})},
               {Norm::kBias, in(trial, {kRows[0]})}});
  });
}

void add_ropes(Trial& trial) {
  constexpr Shape kHeads = {80, 2, 3};
  const auto far_apart = [](uint32_t index, float) { return static_cast<float>(index * 997); };
  for_each_kind<Rope::Layout>([&](Rope::Layout layout) {
    const Rope rope{.layout = layout,
                    .rotated = 64,
                    .frequency_ratio = 0.75F,
                    .frequency_scale = 1,
                    .magnitude = 1,
                    .sections = {12, 10, 10, 0}};
    trial.add(Op::kRope, rope,
              {{Rope::kOut, trial.output(Type::kF32, kHeads, 10 * kTolerance)},
               {Rope::kInput, in(trial, kHeads)},
               {Rope::kPositions, trial.input(Type::kI32, {4 * kHeads[2]}, far_apart)}});
  });
}

void add_binaries(Trial& trial) {
  for_each_kind<Binary::Kind>([&](Binary::Kind kind) {
    trial.add(Op::kBinary, Binary{kind},
              {{Binary::kOut, out(trial)},
               {Binary::kLeft, kind == Binary::Kind::kRepeat ? View{} : in(trial)},
               {Binary::kRight, in(trial, {kRows[0]}, positive)}});
  });
}

void add_unaries(Trial& trial) {
  for_each_kind<Unary::Kind>([&](Unary::Kind kind) {
    trial.add(Op::kUnary, Unary{kind, 0.75F, 2},
              {{Unary::kOut, out(trial)},
               {Unary::kInput, in(trial, kRows, kind == Unary::Kind::kSqrt ? positive : wide)}});
  });
}

void add_glus(Trial& trial) {
  const auto add = [&](Activation activation) {
    trial.add(Op::kGlu, Glu{activation},
              {{Glu::kOut, out(trial)}, {Glu::kGate, in(trial, kRows, wide)}, {Glu::kUp, in(trial)}});
  };
  for_each_kind<Activation>(add, static_cast<uint32_t>(Activation::kRelu));
}

void add_softmax(Trial& trial) {
  trial.add(Op::kSoftmax, Softmax{.scale = 2},
            {{Softmax::kOut, out(trial)},
             {Softmax::kInput, in(trial, kRows, wide)},
             {Softmax::kMask, trial.input(Type::kF16, {kRows[0], kRows[1]})},
             {Softmax::kSinks, in(trial, {kRows[2]})}});
}

// To each type that a cache may have, and back. What is encoded was decoded from that type, so that no value
// lies between two codes, where engines may round differently.
void add_copies(Trial& trial) {
  constexpr Shape kBlocks = {96, 3};
  for (size_t index = 0; index < kTypes.size(); ++index) {
    const auto type = static_cast<Type>(index);
    if (!tiles::can_encode(type)) continue;
    const View floats = out(trial, kBlocks);
    trial.add(Op::kCopy, 0, {{OneInput::kOut, floats}, {OneInput::kInput, trial.input(type, kBlocks)}});
    trial.add(Op::kCopy, 0,
              {{OneInput::kOut, trial.output(type, kBlocks, 2e-3F)}, {OneInput::kInput, floats}});
  }
}

void add_get_rows(Trial& trial) {
  trial.add(Op::kGetRows, 0,
            {{Indexed::kOut, out(trial, {256, 70})},
             {Indexed::kTable, trial.weights(Type::kQ4_0, {256, 70})},
             {Indexed::kIndices, indices(trial, {70}, 70)}});
}

void add_set_rows(Trial& trial) {
  trial.add(Op::kSetRows, 0,
            {{Indexed::kOut, trial.output(Type::kF16, {200, 5}, 2e-3F)},
             {Indexed::kTable, in(trial, {200, 5})},
             {Indexed::kIndices, indices(trial, {5}, 5)}});
}

void add_add_rows(Trial& trial) {
  trial.add(Op::kAddRows, 0,
            {{Indexed::kOut, out(trial)},
             {Indexed::kTable, in(trial, {kRows[0], 4})},
             {Indexed::kIndices, indices(trial, {kRows[1], kRows[2]}, 4)},
             {Indexed::kAddend, in(trial)}});
}

void add_sum_rows(Trial& trial) {
  trial.add(Op::kSumRows, 0,
            {{OneInput::kOut, out(trial, {1, kRows[1], kRows[2]})}, {OneInput::kInput, in(trial)}});
}

void add_sorts(Trial& trial) {
  for (const uint32_t descending : {0, 1})
    trial.add(Op::kSort, Sort{descending},
              {{Sort::kOut, trial.output(Type::kI32, kRows, 0)}, {Sort::kInput, in(trial)}});
}

void add_hadamards(Trial& trial) {
  for (const uint32_t length : {16, 64, 256}) {
    trial.add(Op::kHadamard, 0,
              {{OneInput::kOut, out(trial, {length, 3})}, {OneInput::kInput, in(trial, {length, 3})}});
  }
}

void add_short_conv(Trial& trial) {
  trial.add(Op::kShortConv, 0,
            {{ShortConv::kOut, out(trial, {40, 5})},
             {ShortConv::kInput, in(trial, {8, 40})},
             {ShortConv::kTaps, in(trial, {4, 40})}});
}

void add_delta_net(Trial& trial) {
  constexpr Shape kValues = {64, 2, 3};
  constexpr Shape kScalars = {1, 2, 3};
  constexpr Shape kStates = {64 * 64, 2};
  trial.add(Op::kDeltaNet, 0,
            {{DeltaNet::kOut, out(trial, kValues)},
             {DeltaNet::kNewState, out(trial, kStates)},
             {DeltaNet::kQuery, in(trial, kValues)},
             {DeltaNet::kKey, in(trial, kValues)},
             {DeltaNet::kValue, in(trial, kValues)},
             {DeltaNet::kGate, in(trial, kScalars)},
             {DeltaNet::kBeta, in(trial, kScalars)},
             {DeltaNet::kState, in(trial, kStates)}});
}

constexpr std::pair<Op, void (*)(Trial&)> kRowOps[] = {
    {Op::kNorm, add_norms},         {Op::kRope, add_ropes},
    {Op::kBinary, add_binaries},    {Op::kUnary, add_unaries},
    {Op::kGlu, add_glus},           {Op::kSoftmax, add_softmax},
    {Op::kCopy, add_copies},        {Op::kGetRows, add_get_rows},
    {Op::kSetRows, add_set_rows},   {Op::kAddRows, add_add_rows},
    {Op::kSumRows, add_sum_rows},   {Op::kSort, add_sorts},
    {Op::kHadamard, add_hadamards}, {Op::kShortConv, add_short_conv},
    {Op::kDeltaNet, add_delta_net},
};
static_assert(std::size(kRowOps) + 2 == static_cast<size_t>(Op::kCount), "give a new op its probe here");

}  // namespace

Probes row_probes() {
  Probes probes;
  for (const auto& [op, add] : kRowOps) {
    const char* name = device::rules_of(op).name;
    probes.push_back(comparison(
        fmt::format("op-{}", name), "host-cache", fmt::format("Is every kind of {} right on HVX?", name),
        "leave its ops to llama.cpp with --decline, or " + std::string(kUseTheCpu), Unit::kHvx, add));
  }
  return probes;
}

}  // namespace hexatile::tool::doctor
