#include "runtime/graph/lower.h"

#include "device/matmul/operands.h"
#include "runtime/graph/fusion.h"
#include "runtime/graph/pieces.h"
#include "ggml/translate.h"

namespace hexatile::runtime {
namespace {

Status status_of(const wire::Outcome& outcome) {
  return outcome.ok() ? Status{} : Status::error("{}", outcome.reason.data());
}

std::string label_of(std::span<const ggml_tensor* const> nodes) {
  std::string label;
  for (const ggml_tensor* node : nodes) (label += label.empty() ? "" : "+") += ggml_op_desc(node);
  return fmt::format("{} ({})", label, nodes.back()->name);
}

Status failure_at(std::span<const ggml_tensor* const> nodes, const Status& reason) {
  return Status::error("{} cannot run: {}", label_of(nodes), reason.message());
}

// Calls place(slot, tensor) to fill in each tensor's buffer, offset and flags.
template <class Place>
Result<device::Operands> operands_of(const Step& step, Place&& place) {
  device::Operands operands{.params = step.params};
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    if (!step.slots[slot]) continue;
    Result<wire::Tensor> tensor = step.slots[slot].to_wire();
    if (!tensor.ok()) return tensor.status();
    if (Status placed = place(slot, *tensor); !placed.ok()) return placed;
    operands.views[slot] = {*tensor, nullptr};
  }
  return operands;
}

class Lowering {
 public:
  Lowering(const Graph& graph, const device::Target& target)
      : graph_(graph), target_(target), builder_(target) {}

  Status translate_nodes() {
    for (const ggml_tensor* node : graph_.nodes) {
      if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) == 0) continue;
      Result<std::vector<Step>> steps = translate(*node);
      if (!steps.ok()) return failure_at({&node, 1}, steps.status());
      for (Step& step : *steps) {
        if (Status added = append_by_pieces(std::move(step), graph_, steps_); !added.ok())
          return failure_at({&node, 1}, added);
      }
    }
    return {};
  }

  // Returns whether any layout changed. Whatever is needed as rows wins, so that comes second.
  bool settle_layouts() {
    bool changed = false;
    for_each_lasting_operand(
        [&](const Step& step, uint32_t slot, TensorStore& store, const wire::Tensor& placed) {
          const ggml_tensor& tensor = *step.slots[slot].tensor;
          if (step.op != wire::Op::kMatmul || !holds_weights(step.op, slot) || tensor.op != GGML_OP_NONE ||
              tensor.view_src != nullptr)
            return;
          if (const auto matrices = as_matrices(tensor, placed.offset))
            changed |= store.tile(*matrices, true);
        });
    for_each_lasting_operand(
        [&](const Step& step, uint32_t slot, TensorStore& store, const wire::Tensor& placed) {
          if (!holds_weights(step.op, slot) || !store.is_tiled(placed))
            changed |= store.untile(placed.offset, wire::extent(placed));
        });
    return changed;
  }

  Result<Plan> build() && {
    for (size_t index = 0; index < steps_.size();) {
      Step step = std::move(steps_[index]);
      Result<device::Operands> operands = place(step);
      if (!operands.ok()) return failure_at(step.nodes, operands.status());
      for (++index; index < steps_.size(); ++index) {
        std::optional<Step> fused = fuse(step, steps_[index], graph_);
        if (!fused) break;
        Result<device::Operands> fused_operands = place(*fused);
        if (!fused_operands.ok() || !pays(step.op, *operands, *fused_operands)) break;
        step = std::move(*fused);
        operands = std::move(fused_operands);
      }
      const Status added = status_of(builder_.add(step.op, *operands, label_of(step.nodes)));
      if (!added.ok()) return failure_at(step.nodes, added);
    }
    return std::move(builder_).finish();
  }

 private:
  Status locate(const Operand& operand, Home& home, wire::Tensor& tensor) const {
    home = graph_.home(operand.tensor);
    if (home.store == nullptr) return Status::error("{} is not on this device", operand.tensor->name);
    const uintptr_t offset = operand.address() - reinterpret_cast<uintptr_t>(home.store->buffer().data());
    if (offset > UINT32_MAX) return Status::error("buffers are limited to 4 GiB");
    tensor.offset = static_cast<uint32_t>(offset);
    return {};
  }

  // Operands that cannot be placed are passed over: build() reports them.
  template <class Visit>
  void for_each_lasting_operand(Visit&& visit) const {
    for (const Step& step : steps_) {
      for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
        const Operand& operand = step.slots[slot];
        if (!operand || !graph_.home(operand.tensor).lasting) continue;
        Home home;
        Result<wire::Tensor> tensor = operand.to_wire();
        if (tensor.ok() && locate(operand, home, *tensor).ok()) visit(step, slot, *home.store, *tensor);
      }
    }
  }

  Result<device::Operands> place(const Step& step) {
    return operands_of(step, [&](uint32_t slot, wire::Tensor& tensor) {
      Home home;
      if (Status located = locate(step.slots[slot], home, tensor); !located.ok()) return located;
      tensor.buffer = builder_.add_buffer(&home.store->buffer(), home.lasting);
      if (home.store->is_tiled(tensor)) tensor.flags = wire::kTiled;
      return Status{};
    });
  }

  // A fused step must run. One that overwrites its input needs all tokens in VTCM at once, which must not
  // cost it HMX.
  bool pays(wire::Op op, device::Operands alone, device::Operands fused) const {
    if (!tune(op, fused, target_).ok()) return false;
    const device::MatmulOperands matmul(fused);
    if (op != wire::Op::kMatmul || !matmul.shape().in_place || matmul.may_use_hmx()) return true;
    return !tune(op, alone, target_).ok() || !device::MatmulOperands(alone).may_use_hmx();
  }

  const Graph& graph_;
  device::Target target_;
  PlanBuilder builder_;
  std::vector<Step> steps_;
};

}  // namespace

Status check_node(const ggml_tensor& node, const device::Target& target, const FitsOneBuffer& fits) {
  const Result<std::vector<Step>> steps = translate(node);
  if (!steps.ok()) return steps.status();
  for (const Step& step : *steps) {
    Result<device::Operands> operands = operands_of(step, [&](uint32_t slot, wire::Tensor& tensor) {
      tensor.buffer = static_cast<uint16_t>(slot);
      const ggml_tensor& whole = *step.slots[slot].tensor;
      const bool is_placed = (whole.view_src != nullptr ? whole.view_src : &whole)->buffer != nullptr;
      if (is_placed || can_span(step, slot)) return Status{};
      return fits(ggml_nbytes(&whole))
                 ? Status{}
                 : Status::error("a tensor of {} MiB does not fit one of the driver's buffers",
                                 ceil_div<size_t>(ggml_nbytes(&whole), kMiB));
    });
    if (!operands.ok()) return operands.status();
    if (Status tuned = status_of(tune(step.op, *operands, target)); !tuned.ok()) return tuned;
  }
  return {};
}

Result<Plan> lower(const Graph& graph, const device::Target& target, bool& layout_changed) {
  Lowering lowering(graph, target);
  if (Status translated = lowering.translate_nodes(); !translated.ok()) return translated;
  layout_changed = lowering.settle_layouts();
  return std::move(lowering).build();
}

}  // namespace hexatile::runtime
