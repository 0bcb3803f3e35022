// Makes the row ops of a batch into steps: of the HMX matmul before or after them, or of a chain of their
// own.
#include <algorithm>
#include <numeric>
#include <optional>

#include "compiler/passes.h"

namespace hexatile::compiler {
namespace {

using wire::Matmul;
using wire::Op;

// A smaller batch fits VTCM anyway, and its ops run better in parallel over heads than over tokens.
constexpr uint32_t kMinTokens = 16;
// One token's heads can look like that many tokens.
constexpr uint32_t kMinChainBytes = 64 * kKiB + 1;

// The same rows as [size, groups, tokens], if their strides allow that.
std::optional<Operand> regrouped(Operand operand, uint32_t tokens) {
  const uint32_t groups = operand.rows() / tokens;
  Shape& shape = operand.shape;
  Shape& stride = operand.stride;
  if (shape[3] != 1 && shape[2] == 1) stride[2] = stride[3];
  if (shape[3] != 1 && stride[3] != shape[2] * stride[2] && shape[2] != 1) return std::nullopt;
  if (shape[1] != groups) {
    if (shape[1] == 1) stride[1] = stride[2];
    if (shape[2] * shape[3] != 1 && stride[2] != shape[1] * stride[1]) return std::nullopt;
    stride[2] = groups * stride[1];
  }
  shape = {shape[0], groups, tokens, 1};
  return operand;
}

const Operand& shaped_operand(const Node& node) {
  return node.operands[node.op == Op::kSetRows ? wire::Indexed::kTable : 0];
}

uint32_t tokens_of(const Node& node) {
  const Shape& shape = shaped_operand(node).shape;
  return shape[2] * shape[3] != 1 ? shape[2] * shape[3] : shape[1];
}

// The node in the form of a step. The device's validation decides whether it can run as one.
std::optional<Node> as_step(Node node, uint32_t tokens) {
  if (node.is_empty() || device::rules_of(node.op).separable == device::Separable::kNo) return std::nullopt;
  if (node.op == Op::kSetRows) return node;
  const Operand out = node.operands[0];
  if (out.rows() % tokens != 0) return std::nullopt;
  if (out.shape[2] == tokens && out.shape[3] == 1) return node;
  for (Operand& operand : node.operands) {
    if (!operand || operand.rows() == 1) continue;
    const auto changed = std::equal(&out.shape[1], out.shape.end(), &operand.shape[1])
                             ? regrouped(operand, tokens)
                             : std::nullopt;
    if (!changed) return std::nullopt;
    operand = *changed;
  }
  return node;
}

class Chainer {
 public:
  Chainer(Graph& graph, const device::Target& target) : graph_(graph), target_(target) {}

  void run() {
    NodeId previous = kNone;
    for (NodeId id = 0; id < graph_.nodes.size(); ++id) {
      const Node& node = graph_.nodes[id];
      if (node.is_empty()) continue;
      if (node.op != Op::kMatmul) {
        start_chain(id);
      } else if (node.kernel != wire::Kernel::kVector && tokens_of(node) >= kMinTokens) {
        if (previous != kNone && graph_.nodes[previous].op == Op::kChain) take_prologue(id, previous);
        for (uint32_t i = 0; i < Matmul::kMaxMatrices && graph_.nodes[id].operands[Matmul::kOut + i]; ++i)
          extend(id, 1 + i);
      }
      previous = id;
    }
    graph_.remove_emptied_nodes();
  }

 private:
  void start_chain(NodeId id) {
    const Node& node = graph_.nodes[id];
    Node chain{.op = Op::kChain, .source_ops = node.source_ops, .result_name = node.result_name};
    chain.chains[0] = {node};
    if (wire::extent(shaped_operand(node)) >= kMinChainBytes && tokens_of(node) >= kMinTokens &&
        replace(id, std::move(chain), 0, tokens_of(node)))
      extend(id, 0);
  }

  // Appends consumers of the chain's last result while that is possible.
  void extend(NodeId id, uint32_t chain) {
    for (bool has_grown = true; has_grown;) {
      const Node& node = graph_.nodes[id];
      const Operand& result = node.chains[chain].empty() ? node.operands[Matmul::kOut + chain - 1]
                                                         : node.chains[chain].back().operands[0];
      const std::vector<NodeId> consumers = graph_.values[result.value].consumers;
      has_grown = std::ranges::any_of(consumers,
                                      [&](NodeId later) { return later > id && append(id, chain, later); });
    }
  }

  bool append(NodeId id, uint32_t chain, NodeId later) {
    const Node& step = graph_.nodes[later];
    if (step.is_empty() || device::rules_of(step.op).separable == device::Separable::kNo) return false;
    Node fused = graph_.nodes[id];
    const auto is_ready = [&](const Operand& input) {
      const NodeId producer = input ? graph_.values[input.value].producer : kNone;
      return producer == kNone || producer < id ||
             (producer == id && graph_.is_whole(input) && produces(fused, chain, input.value));
    };
    if (!std::ranges::all_of(std::span(step.operands).subspan(1), is_ready) ||
        graph_.overwrites(step, fused) || !graph_.can_hoist(later, id))
      return false;
    const uint32_t tokens = fused.op == Op::kChain
                                ? std::gcd(tokens_of(fused.chains[0].front()), tokens_of(step))
                                : tokens_of(fused);
    fused.chains[chain].push_back(step);
    fused.source_ops += "+" + step.source_ops;
    if (fused.op == Op::kChain) fused.result_name = step.result_name;
    if (tokens < kMinTokens || !replace(id, std::move(fused), chain, tokens)) return false;
    graph_.values[step.operands[0].value].producer = id;
    graph_.nodes[later].operands = {};
    return true;
  }

  void take_prologue(NodeId id, NodeId chain_id) {
    Node fused = graph_.nodes[id];
    Node& chain = graph_.nodes[chain_id];
    const Operand& input = fused.operands[Matmul::kInput];
    if (!graph_.is_whole(input) || !produces(chain, 0, input.value) || graph_.overwrites(fused, chain))
      return;
    // Of the matmul's other operands, only the residual is read late enough to come from its prologue.
    for (uint32_t slot = Matmul::kWeights; slot < Matmul::kInput; ++slot) {
      if (fused.operands[slot] && produces(chain, 0, fused.operands[slot].value)) return;
    }
    fused.chains[0] = chain.chains[0];
    fused.source_ops = chain.source_ops + "+" + fused.source_ops;
    if (!replace(id, std::move(fused), 0, tokens_of(graph_.nodes[id]))) return;
    for (const Node& step : std::exchange(chain.chains[0], {}))
      graph_.values[step.operands[0].value].producer = id;
  }

  static bool produces(const Node& node, uint32_t chain, ValueId value) {
    return (chain != 0 && node.operands[Matmul::kOut + chain - 1].value == value) ||
           std::ranges::any_of(node.chains[chain],
                               [&](const Node& step) { return step.operands[0].value == value; });
  }

  // Puts a node with a changed chain in place of node `id`, if the device can run it.
  bool replace(NodeId id, Node node, uint32_t chain, uint32_t tokens) {
    if (node.chains[chain].size() > wire::kMaxChainSteps) return false;
    for (Node& step : node.chains[chain]) {
      std::optional<Node> changed = as_step(step, tokens);
      if (!changed) return false;
      step = std::move(*changed);
    }
    const std::vector<ValueId> fused = fuse_values(node, chain);
    if (retune(graph_, node, target_)) {
      graph_.nodes[id] = std::move(node);
      return true;
    }
    for (const ValueId value : fused) {
      graph_.values[value].space = Space::kUnplaced;
      graph_.values[value].storage.offset = 0;
    }
    return false;
  }

  // Marks the chain's results that are read nowhere else, and returns those that were not marked before. A
  // step that alone reads one overwrites it in place, if it can.
  std::vector<ValueId> fuse_values(const Node& node, uint32_t chain) {
    const std::vector<Node>& steps = node.chains[chain];
    std::vector<ValueId> marked;
    const auto mark = [&](const Operand& result, const Operand& input) {
      Value& value = graph_.values[result.value];
      size_t uses =
          chain == 0 && node.op == Op::kMatmul && node.operands[Matmul::kInput].value == result.value ? 1 : 0;
      for (const Node& step : steps)
        uses += std::ranges::count(std::span(step.operands).subspan(1), result.value, &Operand::value);
      if (value.space != Space::kUnplaced || value.base != kNone || !graph_.is_whole(result) ||
          uses != value.consumers.size())
        return;
      const bool is_in_place = input && graph_.values[input.value].space == Space::kFused &&
                               graph_.values[input.value].consumers.size() == 1 &&
                               input.type == result.type && input.shape == result.shape;
      value.space = Space::kFused;
      value.storage.offset =
          is_in_place ? graph_.values[input.value].storage.offset : result.value * kVectorBytes;
      marked.push_back(result.value);
    };
    if (chain != 0) mark(node.operands[Matmul::kOut + chain - 1], {});
    for (const Node& step : steps) mark(step.operands[0], step.operands[1]);
    return marked;
  }

  Graph& graph_;
  const device::Target& target_;
};

}  // namespace

Status form_chains(Graph& graph, const device::Target& target) {
  Chainer(graph, target).run();
  return {};
}

}  // namespace hexatile::compiler
