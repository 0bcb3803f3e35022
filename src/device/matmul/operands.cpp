#include "device/matmul/operands.h"

#include "device/ops/indices.h"
#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using Shape = std::array<uint32_t, 4>;

// This keeps the size of a token's prepared activations within 32 bits.
constexpr uint32_t kMaxInputs = 1U << 24;

bool is_activation(const View& view) { return view.is(Type::kF32) || view.is(Type::kBF16); }

}  // namespace

const char* MatmulOperands::check() const {
  if (!is_activation(input())) return "activations must be F32 rows";
  if (input().shape[0] > kMaxInputs) return "rows are limited to 2^24 values";
  if (!weights()) return "there are no weights";
  if (glu().activation >= wire::Activation::kCount) return "unknown activation";
  if (has_glu() && (count() != 2 || weights(0).shape != weights(1).shape))
    return "a GLU takes two matrices of one shape";
  for (uint32_t matrix = 0; matrix < wire::Matmul::kMaxMatrices; ++matrix) {
    if (matrix < count()) {
      if (const char* reason = check_matrix(matrix)) return reason;
    } else if (weights(matrix) || bias(matrix)) {
      return "a slot of weights or bias is filled after an empty one";
    }
    if (matrix >= outputs() && out(matrix)) return "there are more outputs than matrices";
  }
  if (residual() && !are_matching_f32(residual(), out())) return "the residual does not match the output";
  if (overwrites_input() && (expert_ids() || is_batched())) return "an output overlaps the input";
  return expert_ids() ? check_experts() : expert_weights() ? "there are weights for no experts" : nullptr;
}

const char* MatmulOperands::check_matrix(uint32_t matrix) const {
  const View& w = weights(matrix);
  if (!w.has_dense_rows()) return "the weights are transposed";
  if (w.shape[0] != input().shape[0]) return "weights and activations differ in row length";
  if (!(w.tiled() ? is_valid_tiling(w) : tiles::can_tile(w.type, w.shape[0])))
    return "these weights have no tiled layout";
  if (w.shape[2] != weights().shape[2] || w.shape[3] != weights().shape[3])
    return "the matrices differ in batch";

  Shape result = input().shape;
  Shape biases = {w.shape[1], 1, 1, 1};
  result[0] = w.shape[1];
  if (expert_ids()) {
    result[1] = expert_ids().shape[0];
    biases[1] = w.shape[2];
    if (expert_weights()) result = {result[0], result[2], 1, 1};
  } else if (result[2] % w.shape[2] != 0 || result[3] % w.shape[3] != 0) {
    return "the weights do not repeat to the activations' batch";
  }
  if (matrix < outputs() && !(is_activation(out(matrix)) && out(matrix).shape == result)) {
    return "an output does not match its weights";
  }
  if (bias(matrix) && !(bias(matrix).is(Type::kF32) && bias(matrix).shape == biases)) {
    return "a bias does not match its weights";
  }
  return nullptr;
}

const char* MatmulOperands::check_experts() const {
  const View& ids = expert_ids();
  if (!holds_indices(ids) || ids.shape[1] != input().shape[2] || input().shape[3] != 1 ||
      weights().shape[3] != 1) {
    return "the expert ids do not match the activations";
  }
  if (residual()) return "experts take no residual";
  if (expert_weights() && (!expert_weights().is(Type::kF32) ||
                           expert_weights().shape != Shape{1, ids.shape[0], ids.shape[1], 1} ||
                           outputs() != 1 || out().type != Type::kF32)) {
    return "the experts' weights do not match their ids and one F32 output";
  }
  for (uint32_t matrix = 0; matrix < outputs(); ++matrix) {
    const View& result = out(matrix);
    if (result.shape[2] != 1 && result.stride[2] != uint64_t{result.stride[1]} * result.shape[1]) {
      return "the experts' outputs are not evenly spaced";
    }
  }
  return nullptr;
}

bool MatmulOperands::overwrites_input() const {
  return out(0).overlaps(input()) || out(1).overlaps(input()) || out(2).overlaps(input());
}

bool MatmulOperands::needs_hmx() const {
  const auto is_bf16 = [](const View& view) { return view && view.type == Type::kBF16; };
  return expert_weights() || is_bf16(input()) || is_bf16(out(0)) || is_bf16(out(1)) || is_bf16(out(2));
}

ProjectionShape MatmulOperands::shape() const {
  ProjectionShape shape{.inputs = input().shape[0],
                        .tokens = input().shape[expert_ids() ? 2 : 1],
                        .count = count(),
                        .glu = has_glu(),
                        .in_place = overwrites_input()};
  for (uint32_t i = 0; i < shape.count; ++i) {
    shape.matrices[i] = {weights(i).type, weights(i).shape[1], tiled_rows(weights(i))};
  }
  return shape;
}

Projection MatmulOperands::projection(uint32_t weights2, uint32_t weights3, uint32_t batch2,
                                      uint32_t batch3) const {
  Projection projection{shape()};
  for (uint32_t i = 0; i < projection.count; ++i) {
    Projection::Data& data = projection.data[i];
    data.weights = weights(i).row(0, weights2, weights3);
    data.weight_stride = weights(i).stride[1];
    if (bias(i)) data.bias = bias(i).row<float>(expert_ids() ? weights2 : 0);
    if (out(i)) data.out = out(i).row(0, batch2, batch3);
    data.out_stride = out(i).stride[1];
  }
  projection.activation = glu();
  projection.input = input().row(0, batch2, batch3);
  projection.input_stride = input().stride[1];
  if (residual()) projection.residual = residual().row(0, batch2, batch3);
  projection.residual_stride = residual().stride[1];
  return projection;
}

Shape ProjectionSeries::place_of(uint32_t member) const {
  if (has_experts_ || member == 0) return {member, 0, 0, 0};
  const Shape& batches = matmul_.input().shape;
  const Shape& matrices = matmul_.weights().shape;
  const uint32_t i2 = member % batches[2];
  const uint32_t i3 = member / batches[2];
  return {i2 / (batches[2] / matrices[2]), i3 / (batches[3] / matrices[3]), i2, i3};
}

Projection ProjectionSeries::projection(uint32_t member) const {
  const auto [weights2, weights3, batch2, batch3] = place_of(member);
  Projection projection = matmul_.projection(weights2, weights3, batch2, batch3);
  projection.indices = indices(member);
  projection.tokens = tokens(member);
  return projection;
}

}  // namespace hexatile::device
