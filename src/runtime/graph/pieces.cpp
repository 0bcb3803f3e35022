#include "runtime/graph/pieces.h"

namespace hexatile::runtime {
namespace {

Step step_for(Step step, uint32_t slot, const ggml_tensor& piece, int64_t first_row) {
  if (step.op == wire::Op::kMatmul) {
    Operand& out = step.slots[wire::Matmul::kOut];
    out = out.sliced(0, first_row, piece.ne[1]);
  } else {
    const int64_t rows_after = step.slots[slot].shape[1] - first_row - piece.ne[1];
    step.params =
        wire::Params::of(wire::Indexed{static_cast<uint32_t>(first_row), static_cast<uint32_t>(rows_after)});
  }
  step.slots[slot] = &piece;
  step.is_partial = true;
  return step;
}

}  // namespace

bool can_span(const Step& step, uint32_t slot) {
  const Operand& operand = step.slots[slot];
  return holds_weights(step.op, slot) && operand.tensor->op == GGML_OP_NONE &&
         operand.tensor->view_src == nullptr && operand.shape == Operand(operand.tensor).shape;
}

Status append_by_pieces(Step step, const Graph& graph, std::vector<Step>& steps) {
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    if (!step.slots[slot]) continue;
    const std::span<const ggml_tensor> pieces = graph.home(step.slots[slot].tensor).pieces;
    if (pieces.empty()) continue;
    if (!can_span(step, slot)) {
      return Status::error(
          "{} is too large for one of the driver's buffers, and only weights can span several",
          step.slots[slot].tensor->name);
    }
    int64_t first_row = 0;
    for (const ggml_tensor& piece : pieces) {
      steps.push_back(step_for(step, slot, piece, first_row));
      first_row += piece.ne[1];
    }
    return {};
  }
  steps.push_back(std::move(step));
  return {};
}

}  // namespace hexatile::runtime
