#include <deque>

#include "fuzz/input.h"
#include "tiles/tiles.h"

namespace hexatile::fuzz {
namespace {

using Shape = std::array<uint32_t, 4>;
using wire::Op;

// Makes one command's operands, the way that models use its op.
class Recipe {
 public:
  explicit Recipe(Random& random) : random_(random) {}

  device::Operands make(Op op) && {
    switch (op) {
      case Op::kMatmul:
        matmul();
        break;
      case Op::kAttention:
        attention();
        break;
      case Op::kNorm:
        norm();
        break;
      case Op::kRope:
        rope();
        break;
      case Op::kRopeAngles:
        rope_angles();
        break;
      case Op::kChain:  // only its steps have operands
        break;
      case Op::kBinary:
        binary();
        break;
      case Op::kUnary:
        same_shape(2, wire::Unary{random_.any<wire::Unary::Kind>(), 0.5F, 2});
        break;
      case Op::kGlu:
        same_shape(3, glu());
        break;
      case Op::kSoftmax:
        softmax();
        break;
      case Op::kCopy:
        copy();
        break;
      case Op::kGetRows:
        get_rows();
        break;
      case Op::kSetRows:
        set_rows();
        break;
      case Op::kAddRows:
        add_rows();
        break;
      case Op::kSumRows:
        reduce(Type::kF32, rows(length()), 1);
        break;
      case Op::kSort:
        sort();
        break;
      case Op::kHadamard:
        hadamard();
        break;
      case Op::kShortConv:
        short_conv();
        break;
      case Op::kCausalConv:
        causal_conv();
        break;
      case Op::kDeltaNet:
        delta_net();
        break;
      case Op::kLinearAttention:
        linear_attention();
        break;
      case Op::kBand:
        same_shape(2, wire::Band{random_.pick({INT32_MIN, -2, 1}), random_.pick({-1, 40, INT32_MAX})});
        break;
      case Op::kUnfold:
        unfold();
        break;
      case Op::kPool:
        pool();
        break;
      case Op::kResample:
        resample();
        break;
      default:  // one input, and an output of its shape
        same_shape(2, 0);
        break;
    }
    return operands_;
  }

 private:
  void put(uint32_t slot, Shape shape, Type type = Type::kF32) {
    device::View& view = operands_.views[slot];
    view.type = type;
    for (size_t axis = 0; axis < 4; ++axis) view.shape[axis] = shape[axis] == 0 ? 1 : shape[axis];
    make_dense(view);
  }
  void maybe(uint32_t slot, Shape shape, Type type = Type::kF32) {
    if (random_.one_in(2)) put(slot, shape, type);
  }
  void maybe_tile(uint32_t slot) {
    device::View& view = operands_.views[slot];
    if (tiles::can_tile(view.type, view.shape[0]) && !random_.one_in(3)) view.flags = wire::kTiled;
  }
  template <class Params>
  void set(const Params& params) {
    operands_.params = wire::Params::of(params);
  }

  uint32_t few() { return random_.pick({1, 1, 2, 3}); }
  uint32_t tokens() { return random_.one_in(4) ? random_.up_to(70) : random_.up_to(9); }
  uint32_t length(Type type = Type::kF32) {
    const uint32_t block = info(type).block_values;
    return random_.one_in(2) ? round_up(32 * random_.up_to(18), block) : round_up(random_.up_to(300), block);
  }
  Shape rows(uint32_t values) { return {values, tokens(), few(), few()}; }
  uint32_t one_or(uint32_t count) { return random_.one_in(2) ? 1 : count; }

  template <class Predicate>
  Type type_that(Predicate allowed) {
    for (;;) {
      const auto type = static_cast<Type>(random_.below(kTypes.size()));
      if (allowed(type)) return type;
    }
  }
  Type weight_type() {
    return type_that([](Type type) { return is_float(type) || is_quantised(type); });
  }
  Type cache_type() { return type_that(tiles::can_encode); }
  Type index_type() { return random_.pick({Type::kI32, Type::kI64}); }
  wire::Glu glu() { return {random_.any<wire::Activation>(), 1.702F, random_.pick({0.F, 7.F}), 1}; }
  wire::Attention::Alibi alibi() { return {random_.below(3), 0.5F, 0.7F}; }

  template <class Params>
  Shape same_shape(uint32_t slots, const Params& params) {
    const Shape shape = rows(length());
    for (uint32_t slot = 0; slot < slots; ++slot) put(slot, shape);
    set(params);
    return shape;
  }

  void reduce(Type result, Shape shape, uint32_t values) {
    put(wire::OneInput::kInput, shape);
    put(wire::OneInput::kOut, {values, shape[1], shape[2], shape[3]}, result);
  }

  void matmul() {
    using wire::Matmul;
    const Type type = weight_type();
    const bool experts = random_.one_in(4);
    const wire::Glu fused = random_.one_in(4) ? glu() : wire::Glu{};
    const bool gated = fused.activation != wire::Activation::kNone;
    const uint32_t inputs = length(type), used = few();
    const Shape input =
        experts ? Shape{inputs, one_or(used), tokens(), 1} : Shape{inputs, tokens(), one_or(2), 1};
    const uint32_t batch = experts ? kIndexLimit : one_or(input[2]);
    uint32_t outputs = random_.up_to(150);
    for (uint32_t matrix = 0, count = gated ? 2 : few(); matrix < count; ++matrix) {
      put(Matmul::kWeights + matrix, {inputs, outputs, batch}, type);
      maybe_tile(Matmul::kWeights + matrix);
      if (random_.one_in(4)) put(Matmul::kBias + matrix, {outputs, experts ? batch : 1});
      if (matrix == 0 || !gated) put(Matmul::kOut + matrix, {outputs, experts ? used : input[1], input[2]});
      if (!gated) outputs = 32 * random_.up_to(5);
    }
    put(Matmul::kInput, input);
    if (experts) put(Matmul::kExpertIds, {used, input[2]}, Type::kI32);
    if (!experts && random_.one_in(4)) put(Matmul::kResidual, operands_[Matmul::kOut].shape);
    operands_.epilogue.glu = fused;
  }

  void attention() {
    using wire::Attention;
    const Type type = cache_type();
    const uint32_t size = is_float(type) ? random_.pick({7, 40, 64, 80, 256}) : random_.pick({32, 64, 96});
    const uint32_t value_size = random_.one_in(4) ? 32 : size;
    const uint32_t cells = length(), count = tokens(), groups = few(), heads = groups * few(),
                   runs = one_or(2);
    put(Attention::kOut, {value_size, heads, count, runs}, random_.one_in(8) ? Type::kBF16 : Type::kF32);
    put(Attention::kQuery, {size, count, heads, runs});
    put(Attention::kKeys, {size, cells, groups, runs}, type);
    put(Attention::kValues, {value_size, cells, groups, runs}, type);
    maybe(Attention::kMask, {cells, count + random_.below(3), one_or(heads), one_or(runs)}, Type::kF16);
    maybe(Attention::kSinks, {heads});
    const auto rotation = [&](uint32_t head) -> uint16_t {
      return head % 64 == 0 && random_.one_in(2) ? 64 : 0;
    };
    set(Attention{0.125F, random_.pick({0.F, 30.F}), alibi(), rotation(size), rotation(value_size)});
  }

  void norm() {
    const Shape shape = same_shape(2, wire::Norm{random_.any<wire::Norm::Kind>(), 1e-5F});
    maybe(wire::Norm::kWeight, {shape[0], one_or(shape[1])});
    maybe(wire::Norm::kBias, {shape[0]});
  }

  void rope_angles() {
    using wire::Rope;
    const Rope rope{random_.pick({Rope::Layout::kNeighbours, Rope::Layout::kHalves}),
                    0,
                    2 * random_.up_to(64),
                    0.8F,
                    1,
                    1};
    const uint32_t count = tokens();
    put(Rope::kOut, {2 * rope.angles(), 1, count});
    put(Rope::kPositions, {count}, Type::kI32);
    set(rope);
  }

  void rope() {
    using wire::Rope;
    const Shape shape = {32 * random_.up_to(4), few(), tokens(), 1};
    const auto layout = random_.any<Rope::Layout>();
    const uint32_t rotated = 2 * random_.up_to(shape[0] / 2);
    put(Rope::kInput, shape);
    put(Rope::kPositions, {shape[2] * (layout >= Rope::Layout::kSections ? 4 : 1)}, Type::kI32);
    maybe(Rope::kFrequencyDivisors, {rotated / 2});
    maybe(Rope::kCacheRows, {shape[2]}, index_type());
    if (operands_[Rope::kCacheRows]) {
      put(Rope::kOut, {shape[0] * shape[1], kIndexLimit}, cache_type());
    } else {
      put(Rope::kOut, shape);
    }
    set(Rope{layout,
             one_or(shape[0] - rotated + 1) - 1,
             rotated,
             0.8F,
             0.25F,
             1,
             1,
             2,
             9,
             {few(), few(), few(), 0}});
  }

  void binary() {
    const auto kind = random_.any<wire::Binary::Kind>();
    const Shape shape = same_shape(kind == wire::Binary::Kind::kRepeat ? 1 : 2, wire::Binary{kind});
    put(wire::Binary::kRight, {one_or(shape[0]), one_or(shape[1]), one_or(shape[2]), one_or(shape[3])});
  }

  void softmax() {
    const Shape shape = same_shape(2, wire::Softmax{0.5F, alibi()});
    maybe(wire::Softmax::kMask, {shape[0], shape[1], one_or(shape[2])},
          random_.pick({Type::kF16, Type::kF32}));
    maybe(wire::Softmax::kSinks, {shape[2]});
  }

  void copy() {
    const Type from = random_.one_in(2) ? Type::kF32 : cache_type();
    const Type to = random_.pick({Type::kF32, from, cache_type()});
    const Shape shape = rows(length(is_quantised(from) ? from : to));
    put(wire::OneInput::kInput, shape, from);
    put(wire::OneInput::kOut, random_.one_in(2) ? shape : Shape{shape[0] * shape[1], shape[3], shape[2]}, to);
  }

  void get_rows() {
    const Type type = weight_type();
    const Shape shape = rows(length(type));
    put(wire::Indexed::kOut, shape);
    put(wire::Indexed::kTable, {shape[0], kIndexLimit + random_.below(90), shape[2], shape[3]}, type);
    maybe_tile(wire::Indexed::kTable);
    put(wire::Indexed::kIndices, {shape[1], shape[2], shape[3]}, Type::kI32);
  }

  void set_rows() {
    const Type type = cache_type();
    const Shape shape = rows(length(type));
    put(wire::Indexed::kOut, {shape[0], kIndexLimit, shape[2], shape[3]}, type);
    put(wire::Indexed::kTable, shape);
    put(wire::Indexed::kIndices, {shape[1], one_or(shape[2]), one_or(shape[3])}, index_type());
  }

  void add_rows() {
    const Shape shape = {length(), few(), tokens()};
    put(wire::Indexed::kOut, shape);
    put(wire::Indexed::kAddend, shape);
    put(wire::Indexed::kTable, {shape[0], kIndexLimit});
    put(wire::Indexed::kIndices, {shape[1], shape[2]}, Type::kI32);
  }

  void sort() {
    const uint32_t values = random_.up_to(random_.one_in(8) ? 2000 : 130);
    reduce(Type::kI32, rows(values), random_.up_to(values));
    set(wire::Sort{random_.below(2)});
  }

  void hadamard() {
    const uint32_t values = 1U << random_.below(10);
    reduce(Type::kF32, rows(values), values);
  }

  void short_conv() {
    const uint32_t channels = length(), taps = random_.up_to(5), count = tokens(), sequences = few();
    put(wire::ShortConv::kOut, {channels, count, sequences});
    put(wire::ShortConv::kInput, {count + taps - 1, channels, sequences});
    put(wire::ShortConv::kTaps, {taps, channels});
  }

  void states(uint32_t values, uint32_t sequences) {
    using wire::Recurrence;
    maybe(Recurrence::kStateRows, {sequences}, Type::kI32);
    put(Recurrence::kState, {values, operands_[Recurrence::kStateRows] ? few() : sequences});
    put(Recurrence::kNewState, {values, sequences, few()});
  }

  void causal_conv() {
    using wire::CausalConv;
    const Shape shape = {CausalConv::kChannelMultiple * random_.up_to(9), tokens(), few()};
    const uint32_t taps = random_.pick({3, 4});
    put(wire::Recurrence::kOut, shape);
    put(CausalConv::kInput, shape);
    maybe(CausalConv::kFactors, shape);
    put(CausalConv::kTaps, {taps, shape[0]});
    states((taps - 1) * shape[0], shape[2]);
    set(CausalConv{random_.one_in(2)});
  }

  void delta_net() {
    using wire::DeltaNet;
    const Shape shape = {random_.one_in(2) ? 128 : random_.up_to(70), few(),
                         random_.up_to(random_.one_in(4) ? 40 : 5), few()};
    const auto [size, heads, count, sequences] = shape;
    const Shape keys = {size, one_or(heads), count, one_or(sequences)};
    put(wire::Recurrence::kOut, shape);
    put(DeltaNet::kValue, shape);
    for (const uint32_t slot : {DeltaNet::kQuery, DeltaNet::kKey}) put(slot, keys);
    put(DeltaNet::kGate, {one_or(size), heads, count, sequences});
    put(DeltaNet::kBeta, {1, heads, count, sequences});
    states(size * size * heads, sequences);
    set(DeltaNet{{.scale = random_.one_in(2) ? 1.0F : 0}, random_.one_in(2)});
  }

  void linear_attention() {
    using wire::LinearAttention;
    const Shape shape = {random_.up_to(140), few(), 2 + random_.up_to(4), few()};
    const auto [size, heads, count, sequences] = shape;
    const Shape keys = {random_.up_to(70), one_or(heads), count, sequences};
    const uint32_t variant = random_.below(4);
    for (const uint32_t slot : {uint32_t{wire::Recurrence::kOut}, uint32_t{LinearAttention::kValue}})
      put(slot, shape);
    for (const uint32_t slot : {LinearAttention::kQuery, LinearAttention::kKey}) put(slot, keys);
    put(LinearAttention::kDecay, {variant == 3 ? size : one_or(keys[0]), heads, count, sequences});
    if (variant == 1) put(LinearAttention::kBonus, {keys[0], heads});
    if (variant == 2) put(LinearAttention::kRecall, keys);
    if (variant == 2) put(LinearAttention::kFeedback, keys);
    if (variant == 3) put(LinearAttention::kRates, {keys[0], size, heads});
    states(keys[0] * size * heads, sequences);
    set(LinearAttention{0.5F, random_.below(2)});
  }

  // Gives the input in slot 1 a size at which the window has this many positions.
  wire::Window window_over(Shape positions, uint32_t axes) {
    wire::Window window;
    for (uint32_t axis = 0; axis < axes; ++axis) {
      window.size[axis] = axis == 0 ? random_.up_to(12) : few();
      window.stride[axis] = few();
      window.dilation[axis] = few();
      window.padding[axis] = random_.below((window.span(axis) + 1) / 2);
      positions[axis] =
          (positions[axis] - 1) * window.stride[axis] + window.span(axis) - 2 * window.padding[axis];
    }
    put(1, positions);
    return window;
  }

  void unfold() {
    const uint32_t channels = few();
    const Shape positions = {random_.up_to(150), few(), few(), channels};
    const wire::Window window = window_over(positions, 3);
    const uint32_t first = random_.below(positions[0]);
    put(wire::Unfold::kOut, {window.size[0] * window.size[1] * window.size[2] * channels,
                             positions[0] * positions[1] * positions[2] - first});
    set(wire::Unfold{window, first});
  }

  void pool() {
    const Shape positions = {length(), few(), few(), few()};
    const wire::Window window = window_over(positions, 2);
    put(wire::Pool::kOut, positions);
    maybe(wire::Pool::kTaps, {window.size[0], window.size[1], one_or(positions[2])});
    set(wire::Pool{random_.any<wire::Pool::Kind>(), window});
  }

  void resample() {
    const Shape shape = rows(length());
    const uint32_t count = tokens();
    put(wire::Resample::kInput, shape);
    put(wire::Resample::kOut, {shape[0], count, shape[2], shape[3]});
    set(wire::Resample{random_.any<wire::Resample::Filter>(),
                       static_cast<float>(count) / static_cast<float>(shape[1]), 0.5F});
  }

  Random& random_;
  device::Operands operands_{};
};

}  // namespace

void make_dense(wire::Tensor& tensor) {
  tensor.stride[0] = info(tensor.type).block_bytes;
  tensor.stride[1] = row_bytes(tensor.type, tensor.shape[0]);
  tensor.stride[2] = tensor.stride[1] * tensor.shape[1];
  tensor.stride[3] = tensor.stride[2] * tensor.shape[2];
}

runtime::Plan random_plan(Random& random, const device::Target& target) {
  runtime::PlanBuilder builder(target);
  // Each tensor has a buffer to itself, so that an overrun leaves it. Planning reads only their sizes.
  std::deque<runtime::Buffer> buffers;
  for (uint32_t commands = random.pick({1, 1, 1, 2, 3}); commands != 0; --commands) {
    const Op op =
        random.one_in(3) ? random.pick({Op::kMatmul, Op::kMatmul, Op::kAttention}) : random.any<Op>();
    device::Operands operands = Recipe(random).make(op);
    const auto give_buffers = [&](device::Operands& each) {
      for (device::View& view : each.views) {
        if (view) view.buffer = builder.add_buffer(&buffers.emplace_back(nullptr, kGiB));
      }
    };
    give_buffers(operands);
    std::array<device::Step, 2> steps{};
    if (op == Op::kChain) {
      // Any row op, whose result passes to a unary one.
      const Op first = random.pick({Op::kNorm, Op::kUnary, Op::kBinary, Op::kGlu, Op::kCopy, Op::kHadamard});
      steps[0] = {first, Recipe(random).make(first)};
      device::View& passed = steps[0].operands.views[0];
      steps[1] = {Op::kUnary,
                  {.views = {passed}, .params = wire::Params::of(wire::Unary{wire::Unary::Kind::kAbs})}};
      for (device::Step& step : steps) give_buffers(step.operands);
      passed.buffer = wire::kFusedBuffer;
      steps[1].operands.views[wire::Unary::kInput] = passed;
      operands.steps = steps.data();
      operands.chain_steps[0] = steps.size();
    }
    builder.add(op, operands, "");
  }
  runtime::Plan plan = std::move(builder).finish();
  plan.buffers.clear();
  return plan;
}

}  // namespace hexatile::fuzz
