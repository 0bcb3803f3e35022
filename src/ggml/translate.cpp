// What each ggml op means in our ops. Ops are found by name, because their numbers, and which of them exist,
// change from one ggml to the next.
#include "ggml/translate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <initializer_list>
#include <numbers>

namespace hexatile::plugin {
namespace {

using compiler::Node;
using compiler::Operand;
using compiler::Shape;
using wire::Op;
using Nodes = Result<std::vector<Node>>;

// A ggml node, with its result and its sources as operands. Until they are bound, an operand's `value` is the
// index of its source, or kResult.
struct Source {
  static constexpr compiler::ValueId kResult = GGML_MAX_SRC;

  const ggml_tensor& tensor;
  Operand out;
  std::array<Operand, GGML_MAX_SRC> src;

  // The op's parameters.
  float real(size_t index) const { return std::bit_cast<float>(tensor.op_params[index]); }
  uint32_t count(size_t index) const { return static_cast<uint32_t>(tensor.op_params[index]); }
};

// The operands are in the order of the op's slots.
template <class Params = uint32_t>
Node node(Op op, std::initializer_list<Operand> operands, const Params& params = {}) {
  Node result{op, wire::Params::of(params)};
  std::ranges::copy(operands, result.operands.begin());
  return result;
}

template <class Params = uint32_t>
Nodes one(Op op, std::initializer_list<Operand> operands, const Params& params = {}) {
  return std::vector{node(op, operands, params)};
}

// For an op without parameters whose slots are its result, then its one or two sources.
template <Op Kind>
Nodes in_order(const Source& from) {
  return one(Kind, {from.out, from.src[0], from.src[1]});
}

template <wire::Binary::Kind Kind>
Nodes binary(const Source& from) {
  return one(Op::kBinary, {from.out, from.src[0], from.src[1]}, wire::Binary{Kind});
}

Nodes repeat(const Source& from) {
  return one(Op::kBinary, {from.out, {}, from.src[0]}, wire::Binary{wire::Binary::Kind::kRepeat});
}

Nodes unary_with(const Source& from, wire::Unary::Kind kind, float a, float b) {
  return one(Op::kUnary, {from.out, from.src[0]}, wire::Unary{kind, a, b});
}

template <wire::Unary::Kind Kind>
Nodes unary(const Source& from) {
  return unary_with(from, Kind, from.real(0), from.real(1));
}

template <wire::Norm::Kind Kind>
Nodes norm(const Source& from) {
  return one(Op::kNorm, {from.out, from.src[0]}, wire::Norm{Kind, from.real(0)});
}

// Without a second source, gate and up are the two halves of each row.
Nodes glu_with(const Source& from, const wire::Glu& glu) {
  if (from.src[1]) return one(Op::kGlu, {from.out, from.src[0], from.src[1]}, glu);
  const uint32_t half = from.out.shape[0];
  const uint32_t gate = from.count(1) != 0 ? half : 0;
  return one(Op::kGlu,
             {from.out, from.src[0].sliced(0, gate, half), from.src[0].sliced(0, half - gate, half)}, glu);
}

template <wire::Activation Activation>
Nodes glu(const Source& from) {
  return glu_with(from, {Activation});
}

Nodes limited_glu(const Source& from, float slope, float limit, float up_offset) {
  if (!(limit > 0)) return Status::error("the limit must be positive");
  return glu_with(from, {wire::Activation::kSilu, slope, limit, up_offset});
}

wire::Attention::Alibi alibi(float max_bias, uint32_t heads) {
  if (max_bias <= 0) return {};
  const uint32_t first_heads = std::bit_floor(heads);
  const float exponent = -max_bias / static_cast<float>(first_heads);
  return {first_heads, std::exp2(exponent), std::exp2(exponent / 2)};
}

Nodes softmax(const Source& from) {
  return one(Op::kSoftmax, {from.out, from.src[0], from.src[1], from.src[2]},
             wire::Softmax{from.real(0), alibi(from.real(1), from.out.shape[2])});
}

Nodes attention(const Source& from) {
  return one(Op::kAttention, {from.out, from.src[0], from.src[1], from.src[2], from.src[3], from.src[4]},
             wire::Attention{from.real(0), from.real(2), alibi(from.real(1), from.src[0].shape[2])});
}

Nodes matmul(const Source& from) {
  const bool is_dense = is_op(from.tensor, "MUL_MAT");
  if (is_dense && from.count(1) == GGML_HINT_SRC0_IS_HADAMARD)
    return one(Op::kHadamard, {from.out, from.src[1]});
  if (from.src[1].type != Type::kF32) return Status::error("activations must be F32 rows");
  Node result = node(Op::kMatmul, {from.out});
  Operand& out = result.operands[wire::Matmul::kOut];
  Operand& input = result.operands[wire::Matmul::kInput] = from.src[1];
  result.operands[wire::Matmul::kWeights] = from.src[0];
  result.operands[wire::Matmul::kExpertIds] = from.src[2];
  // Batches that share one matrix are just more tokens.
  if (is_dense && ggml_is_matrix(from.tensor.src[0]) && input.is_contiguous() && out.is_contiguous()) {
    input = input.reshaped({input.shape[0], out.rows(), 1, 1});
    out = out.reshaped({out.shape[0], out.rows(), 1, 1});
  }
  return std::vector{result};
}

Nodes rope(const Source& from) {
  using Layout = wire::Rope::Layout;
  wire::Rope rope{.first = from.count(15),
                  .rotated = from.count(1),
                  .frequency_scale = from.real(6),
                  .magnitude = from.real(8),
                  .extrapolation = from.real(7),
                  .sections = {from.count(11), from.count(12), from.count(13), from.count(14)}};
  switch (from.tensor.op_params[2]) {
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
      return Status::error("RoPE mode {} has no kernel", from.tensor.op_params[2]);
  }
  const float base = from.real(5);
  rope.frequency_ratio = std::pow(base, -2.0F / static_cast<float>(rope.rotated));
  if (rope.extrapolation != 0) {
    // YaRN's ramp lies between the dimensions that complete this many turns over the original context.
    const auto dimension = [&](float turns) {
      const float wavelength =
          static_cast<float>(from.tensor.op_params[4]) / (turns * 2 * std::numbers::pi_v<float>);
      return static_cast<float>(rope.rotated) * std::log(wavelength) / (2 * std::log(base));
    };
    const float begin = dimension(from.real(9));
    const float end = dimension(from.real(10));
    const bool whole = from.tensor.op_params[3] == 0;  // always, before ggml 1.1
    rope.ramp_begin = std::max(0.0F, whole ? std::floor(begin) : begin);
    rope.ramp_end = std::min(static_cast<float>(rope.rotated) - 1, whole ? std::ceil(end) : end);
    rope.magnitude *= 1 - 0.1F * std::log(rope.frequency_scale);
  }
  return one(Op::kRope, {from.out, from.src[0], from.src[1], from.src[2]}, rope);
}

// A contiguous side takes the other side's shape, so that rows are copied whole.
Node copy_node(Operand out, Operand input) {
  if (out.is_contiguous() && input.shape[0] % info(out.type).block_values == 0 &&
      (!input.is_contiguous() || input.shape[0] > out.shape[0])) {
    out = out.reshaped(input.shape);
  } else if (input.is_contiguous() && out.shape[0] % info(input.type).block_values == 0) {
    input = input.reshaped(out.shape);
  }
  return node(Op::kCopy, {out, input});
}

Nodes copy(const Source& from) {
  // Many BF16 values lie exactly between two codes, and ggml rounds those differently on each CPU.
  if (from.src[0].type == Type::kBF16 && from.out.type == Type::kQ8_0)
    return Status::error("BF16 does not convert to Q8_0");
  return std::vector{copy_node(from.out, from.src[0])};
}

Nodes concat(const Source& from) {
  std::vector<Node> nodes;
  const size_t axis = from.count(0);
  uint32_t first = 0;
  for (const Operand& part : {from.src[0], from.src[1]}) {
    if (part.shape[axis] != 0)
      nodes.push_back(copy_node(from.out.sliced(axis, first, part.shape[axis]), part));
    first += part.shape[axis];
  }
  return nodes;
}

// Fills the result with zeros, then copies the source into it.
Nodes pad(const Source& from) {
  if (from.count(8) != 0) return Status::error("circular padding has no kernel");
  Operand inside = from.out;
  for (size_t axis = 0; axis < 4; ++axis) {
    if (from.tensor.op_params[2 * axis] < 0 || from.tensor.op_params[2 * axis + 1] < 0)
      return Status::error("padding cannot crop");
    inside = inside.sliced(axis, from.count(2 * axis), from.src[0].shape[axis]);
  }
  return std::vector{node(Op::kUnary, {from.out, from.out}, wire::Unary{wire::Unary::Kind::kFill}),
                     copy_node(inside, from.src[0])};
}

// The first source, with the second written over a window of it.
Nodes set(const Source& from) {
  Operand window = from.out;
  window.offset = from.count(3);
  window.shape = from.src[1].shape;
  window.stride = {from.out.stride[0], from.count(0), from.count(1), from.count(2)};
  std::vector nodes = {copy_node(window, from.src[1])};
  if (from.tensor.view_src == nullptr) nodes.insert(nodes.begin(), copy_node(from.out, from.src[0]));
  return nodes;
}

Nodes add_rows(const Source& from) {
  return one(Op::kAddRows, {from.out, from.src[1], from.src[2], from.src[0]});
}

Nodes sort(const Source& from) {
  const bool descending = is_op(from.tensor, "TOP_K") || from.count(0) == GGML_SORT_ORDER_DESC;
  return one(Op::kSort, {from.out, from.src[0]}, wire::Sort{descending ? 1U : 0U});
}

// ggml's result holds every token's output, then room for each snapshot of the state. Where the count of
// snapshots is a parameter, the newest comes first. Before it was one, the newest came last, and the initial
// state had as much room.
Nodes delta_net(const Source& from) {
  const Operand& value = from.src[2];
  const auto [size, heads, tokens, sequences] = value.shape;
  const int64_t outputs = ggml_nelements(from.tensor.src[2]);
  const int64_t state_values = int64_t{size} * size * heads;
  const int64_t room = (ggml_nelements(&from.tensor) - outputs) / (state_values * sequences);
  const bool oldest_first = from.count(0) == 0;
  const int64_t state_stride = oldest_first ? room * state_values : state_values;
  if (room < 1 || !from.src[5].is_contiguous() ||
      ggml_nelements(from.tensor.src[5]) != state_stride * sequences)
    return Status::error("this layout of the state has no kernel");
  const auto row = static_cast<uint32_t>(state_values);
  const auto snapshots = static_cast<uint32_t>(std::min<int64_t>(room, tokens));
  const Operand new_state =
      from.out.reshaped({row, sequences, static_cast<uint32_t>(room), 1}, outputs * sizeof(float));
  return one(Op::kDeltaNet,
             {from.out.reshaped(value.shape),
              new_state.sliced(2, oldest_first ? room - snapshots : 0, snapshots),
              from.src[5].reshaped({static_cast<uint32_t>(state_stride), sequences, 1, 1}).sliced(0, 0, row),
              {},
              value,
              from.src[0],
              from.src[1],
              from.src[3],
              from.src[4]},
             wire::DeltaNet{.oldest_snapshot_first = oldest_first && snapshots > 1 ? 1U : 0U});
}

struct Translation {
  std::string_view name;
  Nodes (*translate)(const Source&);
  // How many of each the translation knows. A later ggml may add more, and a node that uses those is
  // declined.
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
    {"NEG", [](const Source& from) { return unary_with(from, Unary::kAffine, -1, 0); }, 1, 1},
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
    {"GELU_QUICK", [](const Source& from) { return unary_with(from, Unary::kSilu, kQuickGeluSlope, 0); }, 1,
     1},
    {"SILU", [](const Source& from) { return unary_with(from, Unary::kSilu, 1, 0); }, 1, 1},
    {"REGLU", glu<Activation::kRelu>, 2, 2},
    {"GEGLU", glu<Activation::kGelu>, 2, 2},
    {"GEGLU_ERF", glu<Activation::kGeluErf>, 2, 2},
    {"GEGLU_QUICK", [](const Source& from) { return glu_with(from, {Activation::kSilu, kQuickGeluSlope}); },
     2, 2},
    {"SWIGLU", glu<Activation::kSilu>, 2, 2},
    {"SWIGLU_OAI", [](const Source& from) { return limited_glu(from, from.real(2), from.real(3), 1); }, 2, 4},
    {"SWIGLU_CLAMP", [](const Source& from) { return limited_glu(from, 1, from.real(3), 0); }, 2, 4},
    {"CPY", copy, 2, 0},
    {"CONT", copy, 1, 0},
    {"DUP", copy, 1, 0},
    {"CONCAT", concat, 2, 1},
    {"SET", set, 2, 5},
    {"PAD", pad, 1, 9},
    {"GET_ROWS", in_order<Op::kGetRows>, 2, 0},
    {"SET_ROWS", in_order<Op::kSetRows>, 3, 0},
    {"ADD_ID", add_rows, 3, 0},
    {"SUM_ROWS", in_order<Op::kSumRows>, 1, 0},
    {"CUMSUM", in_order<Op::kCumsum>, 1, 0},
    {"ARGSORT", sort, 1, 1},
    {"TOP_K", sort, 1, 0},
    {"SSM_CONV", in_order<Op::kShortConv>, 2, 0},
    {"GATED_DELTA_NET", delta_net, 6, 1},
});

}  // namespace

std::optional<Type> type_of(ggml_type type) {
  const auto by_name = [](ggml_type theirs) -> std::optional<Type> {
    const char* name = ggml_type_name(theirs);
    for (size_t ours = 0; name != nullptr && ours < kTypes.size(); ++ours) {
      if (std::string_view(name) == kTypes[ours].name) return static_cast<Type>(ours);
    }
    return std::nullopt;
  };
  // The types that every ggml has. An older one aborts if it is asked for the name of a later type.
  static const auto table = [&] {
    std::array<std::optional<Type>, GGML_TYPE_Q1_0 + 1> types;
    for (size_t theirs = 0; theirs < types.size(); ++theirs)
      types[theirs] = by_name(static_cast<ggml_type>(theirs));
    return types;
  }();
  return static_cast<size_t>(type) < table.size() ? table[type] : by_name(type);
}

Result<wire::Tensor> describe(const ggml_tensor& tensor) {
  const std::optional<Type> type = type_of(tensor.type);
  if (!type) return Status::error("type {} has no kernels", ggml_type_name(tensor.type));
  wire::Tensor result{.type = *type};
  for (size_t axis = 0; axis < 4; ++axis) {
    if (tensor.ne[axis] > UINT32_MAX || (tensor.ne[axis] > 1 && tensor.nb[axis] > UINT32_MAX))
      return Status::error("tensors are limited to 4 GiB");
    result.shape[axis] = static_cast<uint32_t>(tensor.ne[axis]);
    result.stride[axis] = tensor.nb[axis] > UINT32_MAX ? 0 : static_cast<uint32_t>(tensor.nb[axis]);
  }
  // An empty source is an error only if the op's translation uses it.
  const char* reason = ggml_is_empty(&tensor) ? nullptr : wire::check_tensor(result, UINT32_MAX);
  if (reason != nullptr) return Status::error("{}", reason);
  return result;
}

bool is_view(const ggml_tensor& tensor) {
  return is_op(tensor, "VIEW") || is_op(tensor, "RESHAPE") || is_op(tensor, "PERMUTE") ||
         is_op(tensor, "TRANSPOSE");
}

Result<std::vector<Translated>> translate(const ggml_tensor& tensor) {
  std::vector<Translated> result;
  if (tensor.op == GGML_OP_NONE || is_view(tensor) || ggml_is_empty(&tensor)) return result;
  const auto* const row =
      std::ranges::find(kTranslations, std::string_view(ggml_op_desc(&tensor)), &Translation::name);
  if (row == kTranslations.end()) return Status::error("the op has no kernel");
  const auto is_set = [](auto value) { return value != decltype(value){}; };
  if (std::ranges::any_of(std::span(tensor.src).subspan(row->sources), is_set) ||
      std::ranges::any_of(std::span(tensor.op_params).subspan(row->params), is_set)) {
    return Status::error("the op uses an option that has no kernel");
  }

  const auto tensor_at = [&](compiler::ValueId index) {
    return index == Source::kResult ? &tensor : tensor.src[index];
  };
  Source source{tensor};
  for (compiler::ValueId index = 0; index <= Source::kResult; ++index) {
    if (tensor_at(index) == nullptr) continue;
    const Result<wire::Tensor> described = describe(*tensor_at(index));
    if (!described.ok()) return described.status();
    (index == Source::kResult ? source.out : source.src[index]) = {*described, index};
  }
  Nodes nodes = row->translate(source);
  if (!nodes.ok()) return nodes.status();
  for (Node& each : *nodes) {
    Translated& translated = result.emplace_back(Translated{std::move(each)});
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      const Operand& operand = translated.node.operands[slot];
      if (!operand) continue;
      if (const char* reason = wire::check_tensor(operand, UINT32_MAX)) return Status::error("{}", reason);
      translated.tensors[slot] = tensor_at(operand.value);
    }
  }
  return result;
}

std::vector<std::string_view> translated_ops() {
  std::vector<std::string_view> names(kTranslations.size());
  std::ranges::transform(kTranslations, names.begin(), &Translation::name);
  return names;
}

}  // namespace hexatile::plugin
