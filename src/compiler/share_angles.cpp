// RoPE's angles depend only on a graph's inputs, so all layers can share them.
#include <algorithm>

#include "compiler/passes.h"

namespace hexatile::compiler {
namespace {

using wire::Op;
using wire::Rope;

bool is_input(const Graph& graph, const Operand& operand) {
  return !operand || graph.values[operand.value].producer == kNone;
}

}  // namespace

Status share_angles(Graph& graph, const device::Target& /*target*/) {
  std::vector<Node> tables;
  for (Node& node : graph.nodes) {
    auto& operands = node.operands;
    if (node.op != Op::kRope || operands[Rope::kCacheRows] || node.params.as<Rope>().rotated == 0 ||
        !is_input(graph, operands[Rope::kPositions]) ||
        !is_input(graph, operands[Rope::kFrequencyDivisors])) {
      continue;
    }
    Operand angles{{.type = Type::kF32,
                    .shape = {2 * node.params.as<Rope>().angles(), 1, operands[Rope::kInput].shape[2], 1}}};
    angles.set_contiguous_strides();
    auto table = std::ranges::find_if(tables, [&](const Node& known) {
      const auto is_same = [&](uint32_t slot) {
        return known.operands[slot].value == operands[slot].value &&
               known.operands[slot].offset == operands[slot].offset;
      };
      return known.params.words == node.params.words && known.operands[Rope::kOut].shape == angles.shape &&
             is_same(Rope::kPositions) && is_same(Rope::kFrequencyDivisors);
    });
    if (table == tables.end()) {
      angles.value = static_cast<ValueId>(graph.values.size());
      graph.values.push_back({.name = "angles", .storage = angles, .space = Space::kUnplaced});
      table = tables.insert(
          table, {.op = Op::kRopeAngles,
                  .params = node.params,
                  .operands = {angles, {}, operands[Rope::kPositions], operands[Rope::kFrequencyDivisors]},
                  .source_ops = node.source_ops,
                  .result_name = "angles"});
    }
    operands[Rope::kPositions] = operands[Rope::kFrequencyDivisors] = {};
    operands[Rope::kAngles] = table->operands[Rope::kOut];
  }
  graph.nodes.insert(graph.nodes.begin(), tables.begin(), tables.end());
  graph.link();
  return {};
}

}  // namespace hexatile::compiler
