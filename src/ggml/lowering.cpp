#include "ggml/lowering.h"

#include <utility>

namespace hexatile::plugin {
namespace {

using wire::Op;

// Whether the op's kernels take only dense rows of F32 in this slot.
bool needs_f32_rows(Op op, uint32_t slot) {
  switch (op) {
    case Op::kMatmul:
      return slot == wire::Matmul::kOut || slot == wire::Matmul::kInput;
    case Op::kSoftmax:
      return slot != wire::Softmax::kMask;
    case Op::kAttention:
      return slot == wire::Attention::kQuery;
    case Op::kCopy:
    case Op::kRope:
    case Op::kGetRows:
    case Op::kSetRows:
      return false;
    default:
      return true;
  }
}

}  // namespace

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

Operand swapped(Operand operand, size_t first, size_t second) {
  std::swap(operand.shape[first], operand.shape[second]);
  std::swap(operand.stride[first], operand.stride[second]);
  return operand;
}

Operand with_axis(Operand operand, size_t axis) {
  operand.stride[3] = operand.stride[0];
  for (size_t moved = 3; moved > axis; --moved) operand = swapped(operand, moved, moved - 1);
  return operand;
}

Operand as_matrix(const Operand& operand, uint32_t length) {
  return operand.reshaped({length, operand.shape[0] * operand.rows() / length, 1, 1});
}

Operand Lowering::temporary(const Shape& shape, Type type) {
  wire::Tensor& added = temporaries_.emplace_back(wire::Tensor{.type = type, .shape = shape});
  added.set_contiguous_strides();
  return {added, static_cast<compiler::ValueId>(Source::kFirstTemporary + temporaries_.size() - 1)};
}

Operand Lowering::copy(const Operand& out, const Operand& input) {
  nodes_.push_back(copy_node(out, input));
  return out;
}

Operand Lowering::unary(const Operand& out, const Operand& input, const wire::Unary& function) {
  return add(Op::kUnary, {out, input}, function);
}

Operand Lowering::binary(wire::Binary::Kind kind, const Operand& out, const Operand& left,
                         const Operand& right) {
  return add(Op::kBinary, {out, left, right}, wire::Binary{kind});
}

Operand Lowering::matmul(const Operand& out, const Operand& weights, const Operand& input) {
  add(Op::kMatmul, {out});
  nodes_.back().operands[wire::Matmul::kWeights] = weights;
  nodes_.back().operands[wire::Matmul::kInput] = input;
  return out;
}

Operand Lowering::contiguous(const Operand& operand) {
  return operand.is_contiguous() ? operand : copy(temporary(operand.shape, operand.type), operand);
}

void Lowering::add_legalised(Node added) {
  std::vector<Node> stores;
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    Operand& operand = added.operands[slot];
    if (!operand || !is_float(operand.type)) continue;
    if (added.op == Op::kMatmul && slot == wire::Matmul::kWeights && !operand.has_dense_rows())
      operand = contiguous(operand);
    if (!needs_f32_rows(added.op, slot) || (operand.type == Type::kF32 && operand.has_dense_rows())) continue;
    const Operand given = std::exchange(operand, temporary(operand.shape));
    if (slot < added.output_slots()) {
      stores.push_back(copy_node(given, operand));
    } else {
      copy(operand, given);
    }
  }
  nodes_.push_back(std::move(added));
  nodes_.insert(nodes_.end(), stores.begin(), stores.end());
}

}  // namespace hexatile::plugin
