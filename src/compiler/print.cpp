// The text of --dump-plan.
#include <fmt/ranges.h>

#include "compiler/kernels.h"
#include "compiler/passes.h"
#include "device/executor.h"

namespace hexatile::compiler {
namespace {

// As in "f32[64,8,1,1]". Strides are shown only if the tensor is not contiguous.
std::string type_text(const wire::Tensor& tensor) {
  const std::string text = fmt::format("{}[{}]", info(tensor.type).name, fmt::join(tensor.shape, ","));
  return tensor.is_contiguous() ? text : fmt::format("{}/[{}]", text, fmt::join(tensor.stride, ","));
}

std::string place_text(const Value& value) {
  if (value.space == Space::kDram)
    return fmt::format("dram b{}+{}", value.storage.buffer, value.storage.offset);
  return value.space == Space::kVtcm    ? fmt::format("vtcm +{}", value.storage.offset)
         : value.space == Space::kFused ? "fused"
                                        : "unplaced";
}

// Steps follow their command, indented and marked with their chain.
std::string step_prefix(uint32_t chain) {
  return chain == 0 ? "  prologue: " : fmt::format("  epilogue {}: ", chain - 1);
}

// One line for a node or a command. slot_text(slot) gives the text of an operand that is present.
template <class SlotText>
std::string op_text(wire::Op op, const device::Operands& operands, const std::string& label,
                    SlotText slot_text) {
  const device::OpRules& rules = device::rules_of(op);
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    if (operands[slot])
      (slot < rules.outputs ? outputs : inputs).push_back(fmt::format("{}:{}", slot, slot_text(slot)));
  }
  const bool is_tuned = operands.tuning.words != wire::Tuning{}.words;
  return fmt::format("{} = {}{}({}){}{}  # {:?}\n", fmt::join(outputs, ", "), rules.name,
                     is_tuned ? fmt::format(".{}", kernel_info(op, operands.kernel).name) : "",
                     fmt::join(inputs, ", "), operands.epilogue.has_glu() ? " epilogue=glu" : "",
                     is_tuned ? fmt::format(" tuning={}", operands.tuning.words) : "", label);
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const Value& value = graph.values[id];
    text += fmt::format("%{} {:?} {} {} {}{}{}\n", id, value.name, type_text(value.storage),
                        value.layout == Layout::kTiles ? "tiles" : "rows", place_text(value),
                        value.base != kNone ? fmt::format(" updates %{}", value.base) : "",
                        value.observed ? " observed" : "");
  }
  const auto node_text = [&](const Node& node) {
    return op_text(node.op, graph.resolve(node), node.label(), [&](uint32_t slot) {
      const Operand& operand = node.operands[slot];
      const bool is_plain =
          graph.is_whole(operand) && operand.shape == graph.values[operand.value].storage.shape;
      return fmt::format("%{}{}", operand.value,
                         is_plain ? "" : fmt::format("+{} {}", operand.offset, type_text(operand)));
    });
  };
  for (const Node& node : graph.nodes) {
    text += node_text(node);
    for (uint32_t chain = 0; chain < wire::kChains; ++chain) {
      for (const Node& step : node.chains[chain]) text += step_prefix(chain) + node_text(step);
    }
  }
  return text;
}

std::string to_text(const Executable& executable) {
  std::string text;
  const auto command_text = [](wire::Op op, const device::Operands& operands, const std::string& label) {
    return op_text(op, operands, label, [&](uint32_t slot) {
      const device::View& view = operands[slot];
      const std::string buffer = view.in_dram()                     ? fmt::format("b{}", view.buffer)
                                 : view.buffer == wire::kVtcmBuffer ? "vtcm"
                                                                    : "fused";
      return fmt::format("{}+{} {}{}", buffer, view.offset, type_text(view), view.tiled() ? " tiles" : "");
    });
  };
  for (size_t index = 0; index < executable.commands.size(); ++index) {
    const wire::Command& command = executable.commands[index];
    const device::FusedOperands operands(executable.program(), command);
    text += command_text(command.op, operands, executable.labels[index]);
    for (uint32_t chain = 0; chain < wire::kChains; ++chain) {
      for (const device::Step& step : operands.chain(chain))
        text += step_prefix(chain) + command_text(step.op, step.operands, "");
    }
  }
  return text;
}

}  // namespace hexatile::compiler
