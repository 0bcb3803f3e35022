// What the storage that values came with allows: their layouts, and fusion.
#include "compiler/passes.h"

namespace hexatile::compiler {
namespace {

using device::View;

// Whether an operand selects whole matrices of a contiguous stack. Only then can it address their tiles.
bool selects_whole_matrices(const Operand& operand, const wire::Tensor& stack) {
  const uint32_t matrix_bytes = stack.shape[1] * stack.bytes_per_row();
  const auto steps_by_matrices = [&](size_t axis) {
    return operand.shape[axis] == 1 || operand.stride[axis] % matrix_bytes == 0;
  };
  return operand.type == stack.type && operand.shape[0] == stack.shape[0] &&
         operand.shape[1] == stack.shape[1] && operand.has_dense_rows() &&
         operand.stride[1] == stack.bytes_per_row() && operand.offset % matrix_bytes == 0 &&
         steps_by_matrices(2) && steps_by_matrices(3);
}

bool is_same_view(const View& a, const View& b) {
  for (size_t axis = 0; axis < 4; ++axis) {
    if (a.shape[axis] != 1 && a.stride[axis] != b.stride[axis]) return false;
  }
  return a.offset == b.offset && a.type == b.type && a.shape == b.shape;
}

// Whether an op still gives the right result when an output overlaps its operand in slot `other`.
bool tolerates_overlap(wire::Op op, const device::Operands& operands, uint32_t out, uint32_t other) {
  // A matmul detects this case, and converts all its tokens before it stores any result.
  if (op == wire::Op::kMatmul && other == wire::Matmul::kInput) return true;
  const bool reads_before_writing =
      (op == wire::Op::kMatmul && out == wire::Matmul::kOut && other == wire::Matmul::kResidual) ||
      (op == wire::Op::kNorm && other == wire::Norm::kInput);
  return reads_before_writing && is_same_view(operands[out], operands[other]);
}

}  // namespace

void legalise_layouts(Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      const Operand& operand = node.operands[slot];
      if (!operand) continue;
      Value& value = graph.values[operand.value];
      if (!is_weight_slot(node.op, slot) || !selects_whole_matrices(operand, value.storage))
        value.layout = Layout::kRows;
      if (value.base != kNone) graph.values[value.base].layout = Layout::kRows;
    }
  }
}

// Storage was allocated for the unfused order, in which a result may reuse the memory of any value that is
// dead by then. Fusion writes that result earlier, when such a value may still be live.
bool can_place(const Graph& graph, const Node& fused, NodeId first, NodeId second) {
  const NodeOperands operands = graph.resolve(fused);
  for (uint32_t out = 0; out < fused.output_slots(); ++out) {
    for (uint32_t other = out + 1; other < wire::kSlots; ++other) {
      if (operands[out].overlaps(operands[other]) && !tolerates_overlap(fused.op, operands, out, other))
        return false;
    }
  }
  return graph.can_hoist(second, first);
}

}  // namespace hexatile::compiler
