// Work on a graph's inputs that every layer would otherwise repeat, or wait for.
#include <algorithm>
#include <tuple>

#include "compiler/passes.h"

namespace hexatile::compiler {
namespace {

using wire::Attention;
using wire::Op;
using wire::Rope;

bool is_input(const Graph& graph, const Operand& operand) { return !operand || graph.values[operand.value].producer == kNone; }

// The indices of the one SetRows that has written a cache in this graph, if its rows are that cache's cells.
Operand new_cells(const Graph& graph, const Operand& cache) {
  const Value& value = graph.values[cache.value];
  if (value.producer == kNone || value.base == kNone || graph.values[value.base].producer != kNone) return {};
  const Node& writer = graph.nodes[value.producer];
  const Operand& out = writer.operands[wire::Indexed::kOut];
  const Operand& indices = writer.operands[wire::Indexed::kIndices];
  const bool is_simple = writer.op == Op::kSetRows && out.offset == 0 && out.rows() == out.shape[1] && out.stride[1] == cache.stride[1];
  if (!is_simple || !is_input(graph, indices) || cache.offset != 0) return {};
  return indices;
}

}  // namespace

Status share_inputs(Graph& graph, const device::Target& /*target*/) {
  std::vector<Node> tables;
  for (Node& node : graph.nodes) {
    auto& operands = node.operands;
    if (node.op == Op::kAttention) {
      const Operand keys = new_cells(graph, operands[Attention::kKeys]);
      const Operand values = new_cells(graph, operands[Attention::kValues]);
      if (keys && values) std::tie(operands[Attention::kKeyCells], operands[Attention::kValueCells]) = std::pair(keys, values);
    }
    if (node.op != Op::kRope || operands[Rope::kCacheRows] || node.params.as<Rope>().rotated == 0 ||
        !is_input(graph, operands[Rope::kPositions]) || !is_input(graph, operands[Rope::kFrequencyDivisors])) {
      continue;
    }
    Operand angles{{.type = Type::kF32, .shape = {2 * node.params.as<Rope>().rotated, 1, operands[Rope::kInput].shape[2], 1}}};
    angles.set_contiguous_strides();
    auto table = std::ranges::find_if(tables, [&](const Node& known) {
      const auto is_same = [&](uint32_t slot) { return known.operands[slot].value == operands[slot].value && known.operands[slot].offset == operands[slot].offset; };
      return known.params.words == node.params.words && known.operands[Rope::kOut].shape == angles.shape && is_same(Rope::kPositions) && is_same(Rope::kFrequencyDivisors);
    });
    if (table == tables.end()) {
      angles.value = static_cast<ValueId>(graph.values.size());
      graph.values.push_back({.name = "angles", .storage = angles, .space = Space::kUnplaced});
      table = tables.insert(table, {.op = Op::kRopeAngles, .params = node.params,
                                    .operands = {angles, {}, operands[Rope::kPositions], operands[Rope::kFrequencyDivisors]},
                                    .source_ops = node.source_ops, .result_name = "angles"});
    }
    operands[Rope::kPositions] = operands[Rope::kFrequencyDivisors] = {};
    operands[Rope::kAngles] = table->operands[Rope::kOut];
  }
  graph.nodes.insert(graph.nodes.begin(), tables.begin(), tables.end());
  graph.link();
  return {};
}

}  // namespace hexatile::compiler
