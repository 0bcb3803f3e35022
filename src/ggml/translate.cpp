// What each ggml op means in commands. Ops are found by name, because their numbers, and which of them exist,
// change from one ggml to the next.
#include "ggml/translate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <initializer_list>
#include <numbers>

namespace hexatile::runtime {
namespace {

using Steps = Result<std::vector<Step>>;
using Node = const ggml_tensor&;
using wire::Op;

float float_param(Node node, size_t index) { return std::bit_cast<float>(node.op_params[index]); }
uint32_t count_param(Node node, size_t index) { return static_cast<uint32_t>(node.op_params[index]); }

// With operands in the order of the op's slots.
template <class Params = uint32_t>
Step step(Op op, std::initializer_list<Operand> operands, const Params& params = {}) {
  Step result{op, wire::Params::of(params)};
  std::ranges::copy(operands, result.slots.begin());
  return result;
}

template <class Params = uint32_t>
Steps one(Op op, std::initializer_list<Operand> operands, const Params& params = {}) {
  return std::vector{step(op, operands, params)};
}

template <wire::Binary::Kind Kind>
Steps binary(Node node) {
  return one(Op::kBinary, {&node, node.src[0], node.src[1]}, wire::Binary{Kind});
}

Steps repeat(Node node) {
  return one(Op::kBinary, {&node, {}, node.src[0]}, wire::Binary{wire::Binary::Kind::kRepeat});
}

Steps unary_with(Node node, wire::Unary::Kind kind, float a, float b) {
  return one(Op::kUnary, {&node, node.src[0]}, wire::Unary{kind, a, b});
}

template <wire::Unary::Kind Kind>
Steps unary(Node node) {
  return unary_with(node, Kind, float_param(node, 0), float_param(node, 1));
}

template <wire::Norm::Kind Kind>
Steps norm(Node node) {
  return one(Op::kNorm, {&node, node.src[0]}, wire::Norm{Kind, float_param(node, 0)});
}

// Without a second source, gate and up are the two halves of each row.
Steps glu_with(Node node, const wire::Glu& glu) {
  if (node.src[1] != nullptr) return one(Op::kGlu, {&node, node.src[0], node.src[1]}, glu);
  const int64_t half = node.ne[0];
  const bool swapped = node.op_params[1] != 0;
  const Operand both = node.src[0];
  return one(Op::kGlu,
             {&node, both.sliced(0, swapped ? half : 0, half), both.sliced(0, swapped ? 0 : half, half)},
             glu);
}

template <wire::Activation Activation>
Steps glu(Node node) {
  return glu_with(node, {Activation});
}

Steps limited_glu(Node node, float slope, float limit, float up_offset) {
  if (!(limit > 0)) return Status::error("the limit must be positive");
  return glu_with(node, {wire::Activation::kSilu, slope, limit, up_offset});
}

wire::Attention::Alibi alibi(float max_bias, int64_t heads) {
  if (max_bias <= 0) return {};
  const uint32_t first_heads = std::bit_floor(static_cast<uint32_t>(heads));
  const float exponent = -max_bias / static_cast<float>(first_heads);
  return {first_heads, std::exp2(exponent), std::exp2(exponent / 2)};
}

Steps softmax(Node node) {
  return one(Op::kSoftmax, {&node, node.src[0], node.src[1], node.src[2]},
             wire::Softmax{float_param(node, 0), alibi(float_param(node, 1), node.ne[2])});
}

Steps attention(Node node) {
  return one(Op::kAttention, {&node, node.src[0], node.src[1], node.src[2], node.src[3], node.src[4]},
             wire::Attention{float_param(node, 0), float_param(node, 2),
                             alibi(float_param(node, 1), node.src[0]->ne[2])});
}

Steps matmul(Node node) {
  if (node.op == GGML_OP_MUL_MAT && node.op_params[1] == GGML_HINT_SRC0_IS_HADAMARD) {
    return one(Op::kHadamard, {&node, node.src[1]});
  }
  Step result = step(Op::kMatmul, {&node}, wire::Matmul{});
  Operand& out = result.slots[wire::Matmul::kOut];
  Operand& input = result.slots[wire::Matmul::kInput] = node.src[1];
  result.slots[wire::Matmul::kWeights] = node.src[0];
  result.slots[wire::Matmul::kExpertIds] = node.src[2];
  // Batches that share one matrix are just more tokens.
  if (node.op == GGML_OP_MUL_MAT && ggml_is_matrix(node.src[0]) && input.is_contiguous() &&
      out.is_contiguous()) {
    input = input.reshaped({input.shape[0], ggml_nrows(&node), 1, 1});
    out = out.reshaped({out.shape[0], ggml_nrows(&node), 1, 1});
  }
  return std::vector{result};
}

Steps rope(Node node) {
  using Layout = wire::Rope::Layout;
  wire::Rope rope{.first = count_param(node, 15),
                  .rotated = count_param(node, 1),
                  .frequency_scale = float_param(node, 6),
                  .magnitude = float_param(node, 8),
                  .extrapolation = float_param(node, 7),
                  .sections = {count_param(node, 11), count_param(node, 12), count_param(node, 13),
                               count_param(node, 14)}};
  switch (node.op_params[2]) {
    case GGML_ROPE_TYPE_NORMAL:
      rope.layout = Layout::kNeighbours;
      break;
    case GGML_ROPE_TYPE_NEOX:
      rope.layout = Layout::kHalves;
      break;
    case GGML_ROPE_TYPE_MROPE:
      rope.layout = Layout::kSections;
      break;
    case GGML_ROPE_TYPE_IMROPE:
      rope.layout = Layout::kInterleavedSections;
      break;
    default:
      return Status::error("RoPE mode {} has no kernel", node.op_params[2]);
  }
  const float base = float_param(node, 5);
  rope.frequency_ratio = std::pow(base, -2.0F / static_cast<float>(rope.rotated));
  if (rope.extrapolation != 0) {
    // YaRN's ramp lies between the dimensions that turn so many times over the original context.
    const auto dimension = [&](float turns) {
      const float wavelength =
          static_cast<float>(node.op_params[4]) / (turns * 2 * std::numbers::pi_v<float>);
      return static_cast<float>(rope.rotated) * std::log(wavelength) / (2 * std::log(base));
    };
    const float begin = dimension(float_param(node, 9));
    const float end = dimension(float_param(node, 10));
    const bool whole = node.op_params[3] == 0;  // always, before ggml 1.1
    rope.ramp_begin = std::max(0.0F, whole ? std::floor(begin) : begin);
    rope.ramp_end = std::min(static_cast<float>(rope.rotated) - 1, whole ? std::ceil(end) : end);
    rope.magnitude *= 1 - 0.1F * std::log(rope.frequency_scale);
  }
  return one(Op::kRope, {&node, node.src[0], node.src[1], node.src[2]}, rope);
}

// A contiguous side takes the other's shape, so that rows are copied whole.
Step copy_step(Operand out, Operand input) {
  if (out.is_contiguous() && input.shape[0] % ggml_blck_size(out.tensor->type) == 0 &&
      (!input.is_contiguous() || input.shape[0] > out.shape[0])) {
    out = out.reshaped(input.shape);
  } else if (input.is_contiguous() && out.shape[0] % ggml_blck_size(input.tensor->type) == 0) {
    input = input.reshaped(out.shape);
  }
  return step(Op::kCopy, {out, input});
}

Steps copy(Node node) {
  // Its few digits put many values exactly between two codes, and ggml rounds those differently on each CPU.
  if (node.src[0]->type == GGML_TYPE_BF16 && node.type == GGML_TYPE_Q8_0)
    return Status::error("BF16 does not convert to Q8_0");
  return std::vector{copy_step(&node, node.src[0])};
}

Steps concat(Node node) {
  std::vector<Step> steps;
  const size_t axis = count_param(node, 0);
  int64_t first = 0;
  for (const ggml_tensor* part : {node.src[0], node.src[1]}) {
    if (!ggml_is_empty(part))
      steps.push_back(copy_step(Operand(&node).sliced(axis, first, part->ne[axis]), part));
    first += part->ne[axis];
  }
  return steps;
}

// Zeros, then the source in its place.
Steps pad(Node node) {
  if (node.op_params[8] != 0) return Status::error("circular padding has no kernel");
  Operand inside = &node;
  for (size_t axis = 0; axis < 4; ++axis) {
    if (node.op_params[2 * axis] < 0 || node.op_params[2 * axis + 1] < 0)
      return Status::error("padding cannot crop");
    inside = inside.sliced(axis, node.op_params[2 * axis], node.src[0]->ne[axis]);
  }
  return std::vector{step(Op::kUnary, {&node, &node}, wire::Unary{wire::Unary::Kind::kFill}),
                     copy_step(inside, node.src[0])};
}

// The first source, with the second written over a window of it.
Steps set(Node node) {
  Operand window = &node;
  window.offset = count_param(node, 3);
  window.shape = Operand(node.src[1]).shape;
  window.stride = {node.nb[0], count_param(node, 0), count_param(node, 1), count_param(node, 2)};
  std::vector steps = {copy_step(window, node.src[1])};
  if (node.view_src == nullptr) steps.insert(steps.begin(), copy_step(&node, node.src[0]));
  return steps;
}

template <Op Kind>
Steps one_input(Node node) {
  return one(Kind, {&node, node.src[0]});
}

template <Op Kind>
Steps indexed(Node node) {
  return one(Kind, {&node, node.src[0], node.src[1]});
}

Steps add_rows(Node node) { return one(Op::kAddRows, {&node, node.src[1], node.src[2], node.src[0]}); }

Steps sort(Node node) {
  const bool descending = node.op == GGML_OP_TOP_K || node.op_params[0] == GGML_SORT_ORDER_DESC;
  return one(Op::kSort, {&node, node.src[0]}, wire::Sort{descending ? 1U : 0U});
}

Steps short_conv(Node node) { return one(Op::kShortConv, {&node, node.src[0], node.src[1]}); }

// The node holds every token's output, then the final state.
Steps delta_net(Node node) {
  const Operand value = node.src[2];
  const std::array<int64_t, 4> states = {value.shape[0] * value.shape[0], value.shape[1], value.shape[3], 1};
  const Operand state = node.src[5];
  if (ggml_nelements(&node) != ggml_nelements(node.src[2]) + states[0] * states[1] * states[2] ||
      !state.is_contiguous()) {
    return Status::error("snapshots of earlier states have no kernel");
  }
  const Operand whole = &node;
  return one(Op::kDeltaNet, {whole.reshaped(value.shape),
                             whole.reshaped(states, ggml_nelements(node.src[2]) * sizeof(float)), node.src[0],
                             node.src[1], value, node.src[3], node.src[4], state.reshaped(states)});
}

struct Translation {
  std::string_view name;
  Steps (*translate)(Node);
  // A later ggml may give an op more sources or parameters. Using one that is not known here is refused.
  uint8_t sources;
  uint8_t params;
};

using Binary = wire::Binary::Kind;
using Unary = wire::Unary::Kind;
using wire::Activation;

constexpr float kQuickGeluSlope = 1.702F;

constexpr auto kTranslations = std::to_array<Translation>({
    {"MUL_MAT", matmul, 2, 4},
    {"MUL_MAT_ID", matmul, 3, 4},
    {"FLASH_ATTN_EXT", attention, 5, 5},
    {"SOFT_MAX", softmax, 3, 2},
    {"ROPE", rope, 3, 16},
    {"RMS_NORM", norm<wire::Norm::Kind::kRms>, 1, 1},
    {"NORM", norm<wire::Norm::Kind::kLayer>, 1, 1},
    {"L2_NORM", norm<wire::Norm::Kind::kL2>, 1, 1},
    {"ADD", binary<Binary::kAdd>, 2, 0},
    {"SUB", binary<Binary::kSubtract>, 2, 0},
    {"MUL", binary<Binary::kMultiply>, 2, 0},
    {"DIV", binary<Binary::kDivide>, 2, 0},
    {"REPEAT", repeat, 1, 0},
    {"SCALE", unary<Unary::kAffine>, 1, 2},
    {"CLAMP", unary<Unary::kClamp>, 1, 2},
    {"FILL", unary<Unary::kFill>, 1, 1},
    {"NEG", [](Node node) { return unary_with(node, Unary::kAffine, -1, 0); }, 1, 1},
    {"ABS", unary<Unary::kAbs>, 1, 1},
    {"SQR", unary<Unary::kSquare>, 1, 0},
    {"SQRT", unary<Unary::kSqrt>, 1, 0},
    {"EXP", unary<Unary::kExp>, 1, 1},
    {"TANH", unary<Unary::kTanh>, 1, 1},
    {"SIGMOID", unary<Unary::kSigmoid>, 1, 1},
    {"SOFTPLUS", unary<Unary::kSoftplus>, 1, 1},
    {"RELU", unary<Unary::kRelu>, 1, 1},
    {"GELU", unary<Unary::kGelu>, 1, 1},
    {"GELU_ERF", unary<Unary::kGeluErf>, 1, 1},
    {"GELU_QUICK", [](Node node) { return unary_with(node, Unary::kSilu, kQuickGeluSlope, 0); }, 1, 1},
    {"SILU", [](Node node) { return unary_with(node, Unary::kSilu, 1, 0); }, 1, 1},
    {"REGLU", glu<Activation::kRelu>, 2, 2},
    {"GEGLU", glu<Activation::kGelu>, 2, 2},
    {"GEGLU_ERF", glu<Activation::kGeluErf>, 2, 2},
    {"GEGLU_QUICK", [](Node node) { return glu_with(node, {Activation::kSilu, kQuickGeluSlope}); }, 2, 2},
    {"SWIGLU", glu<Activation::kSilu>, 2, 2},
    {"SWIGLU_OAI", [](Node node) { return limited_glu(node, float_param(node, 2), float_param(node, 3), 1); },
     2, 4},
    {"SWIGLU_CLAMP", [](Node node) { return limited_glu(node, 1, float_param(node, 3), 0); }, 2, 4},
    {"CPY", copy, 2, 0},
    {"CONT", copy, 1, 0},
    {"DUP", copy, 1, 0},
    {"CONCAT", concat, 2, 1},
    {"SET", set, 2, 5},
    {"PAD", pad, 1, 9},
    {"GET_ROWS", indexed<Op::kGetRows>, 2, 0},
    {"SET_ROWS", indexed<Op::kSetRows>, 3, 0},
    {"ADD_ID", add_rows, 3, 0},
    {"SUM_ROWS", one_input<Op::kSumRows>, 1, 0},
    {"ARGSORT", sort, 1, 1},
    {"TOP_K", sort, 1, 0},
    {"SSM_CONV", short_conv, 2, 0},
    {"GATED_DELTA_NET", delta_net, 6, 1},
});

}  // namespace

bool is_view(const ggml_tensor& node) {
  return node.op == GGML_OP_VIEW || node.op == GGML_OP_RESHAPE || node.op == GGML_OP_PERMUTE ||
         node.op == GGML_OP_TRANSPOSE;
}

Result<std::vector<Step>> translate(const ggml_tensor& node) {
  if (node.op == GGML_OP_NONE || is_view(node) || ggml_is_empty(&node)) return std::vector<Step>{};
  const auto* const found =
      std::ranges::find(kTranslations, std::string_view(ggml_op_desc(&node)), &Translation::name);
  if (found == kTranslations.end()) return Status::error("the op has no kernel");
  const auto is_set = [](auto value) { return value != decltype(value){}; };
  if (std::ranges::any_of(std::span(node.src).subspan(found->sources), is_set) ||
      std::ranges::any_of(std::span(node.op_params).subspan(found->params), is_set)) {
    return Status::error("the op uses an option that has no kernel");
  }
  Steps steps = found->translate(node);
  if (steps.ok()) {
    for (Step& each : *steps) each.nodes = {&node};
  }
  return steps;
}

std::vector<std::string_view> translated_ops() {
  std::vector<std::string_view> names(kTranslations.size());
  std::ranges::transform(kTranslations, names.begin(), &Translation::name);
  return names;
}

}  // namespace hexatile::runtime
