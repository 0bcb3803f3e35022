// Fusion. The patterns see only data flow; can_place() then says whether the values' storage allows the
// result.
#include <algorithm>
#include <optional>

#include "compiler/kernels.h"
#include "compiler/passes.h"
#include "device/matmul/operands.h"

namespace hexatile::compiler {
namespace {

using wire::Binary;
using wire::Matmul;
using wire::Op;

bool is_same(const Operand& a, const Operand& b) {
  return a.value == b.value && a.offset == b.offset && a.shape == b.shape && a.stride == b.stride;
}

// Tries to merge `second` into a copy of an earlier node.
class Patterns {
 public:
  Patterns(const Graph& graph, Node& fused, const Node& second)
      : graph_(graph), fused_(fused), slots_(fused.operands), second_(second) {}

  bool match() {
    if (fused_.op == Op::kNorm) return norm_weight_or_bias();
    if (fused_.op == Op::kRope) return rope_into_cache();
    if (slots_[Matmul::kResidual]) return false;
    if (fused_.epilogue.has_glu()) return matmul_residual();
    return sibling_matmul() || matmul_glu() || matmul_bias() || (matrices() == 1 && matmul_residual());
  }

 private:
  // If the second node applies this commutative op to `result`, its other operand.
  std::optional<Operand> other_operand(const Operand& result, Binary::Kind kind) const {
    if (second_.op != Op::kBinary || second_.params.as<Binary>().kind != kind) return std::nullopt;
    const Operand& out = second_.operands[Binary::kOut];
    const Operand& left = second_.operands[Binary::kLeft];
    const Operand& right = second_.operands[Binary::kRight];
    if (!out.is_contiguous() || out.shape[0] != result.shape[0]) return std::nullopt;
    if (graph_.is_only_use(result, left)) return right;
    if (right.shape == left.shape && graph_.is_only_use(result, right)) return left;
    return std::nullopt;
  }

  // Makes an output of the fused node write the second node's result.
  bool redirect(Operand& out) const {
    out = second_.operands[0].reshaped(out.shape);
    return true;
  }

  bool norm_weight_or_bias() {
    Operand& out = slots_[wire::Norm::kOut];
    if (slots_[wire::Norm::kBias] || second_.operands[0].shape != out.shape) return false;
    const bool has_weight = bool{slots_[wire::Norm::kWeight]};
    const auto row = other_operand(out, has_weight ? Binary::Kind::kAdd : Binary::Kind::kMultiply);
    if (!row) return false;
    slots_[has_weight ? wire::Norm::kBias : wire::Norm::kWeight] = *row;
    return redirect(out);
  }

  bool rope_into_cache() {
    const Operand& rows = second_.operands[wire::Indexed::kTable];
    // For the NPU, that is left to a chain.
    if (graph_.values[slots_[wire::Rope::kOut].value].space == Space::kUnplaced) return false;
    if (second_.op != Op::kSetRows || slots_[wire::Rope::kCacheRows] ||
        !graph_.is_only_use(slots_[wire::Rope::kOut], rows) || rows.shape[2] != 1 || rows.shape[3] != 1) {
      return false;
    }
    slots_[wire::Rope::kOut] = second_.operands[wire::Indexed::kOut];
    slots_[wire::Rope::kCacheRows] = second_.operands[wire::Indexed::kIndices];
    return true;
  }

  uint32_t matrices() const {
    return !slots_[Matmul::kWeights + 1] ? 1 : !slots_[Matmul::kWeights + 2] ? 2 : 3;
  }
  Operand& last_out() { return slots_[Matmul::kOut + (fused_.epilogue.has_glu() ? 0 : matrices() - 1)]; }

  // The shards of one matrix each write part of a value. They stay apart, so that each needs only its own
  // buffer.
  bool sibling_matmul() {
    const uint32_t index = matrices();
    const auto& other = second_.operands;
    if (second_.op != Op::kMatmul || index == Matmul::kMaxMatrices ||
        !is_same(slots_[Matmul::kInput], other[Matmul::kInput]) ||
        !is_same(slots_[Matmul::kExpertIds], other[Matmul::kExpertIds]) || !graph_.is_whole(last_out()) ||
        !graph_.is_whole(other[Matmul::kOut])) {
      return false;
    }
    slots_[Matmul::kWeights + index] = other[Matmul::kWeights];
    slots_[Matmul::kOut + index] = other[Matmul::kOut];
    return true;
  }

  bool matmul_glu() {
    if (second_.op != Op::kGlu || matrices() != 2 || !second_.operands[wire::Glu::kOut].is_contiguous())
      return false;
    const auto feeds = [&](uint32_t matrix, uint32_t slot) {
      return graph_.is_only_use(slots_[Matmul::kOut + matrix], second_.operands[slot]);
    };
    if (feeds(1, wire::Glu::kGate) && feeds(0, wire::Glu::kUp)) {
      std::swap(slots_[Matmul::kWeights], slots_[Matmul::kWeights + 1]);
      std::swap(slots_[Matmul::kBias], slots_[Matmul::kBias + 1]);
    } else if (!feeds(0, wire::Glu::kGate) || !feeds(1, wire::Glu::kUp)) {
      return false;
    }
    slots_[Matmul::kOut + 1] = {};
    fused_.epilogue.glu = second_.params.as<wire::Glu>();
    return redirect(slots_[Matmul::kOut]);
  }

  bool matmul_bias() {
    Operand& bias = slots_[Matmul::kBias + matrices() - 1];
    if (bias) return false;
    if (const Operand& ids = slots_[Matmul::kExpertIds]) {
      if (second_.op != Op::kAddRows || !is_same(second_.operands[wire::Indexed::kIndices], ids) ||
          !second_.operands[0].is_contiguous() ||
          !graph_.is_only_use(last_out(), second_.operands[wire::Indexed::kAddend])) {
        return false;
      }
      bias = second_.operands[wire::Indexed::kTable];
    } else {
      // A single row that is not persistent is the residual of one token.
      const auto row = other_operand(last_out(), Binary::Kind::kAdd);
      if (!row || row->rows() != 1 || !graph_.buffers[graph_.values[row->value].storage.buffer].persistent)
        return false;
      bias = *row;
    }
    return redirect(last_out());
  }

  bool matmul_residual() {
    const auto addend = other_operand(last_out(), Binary::Kind::kAdd);
    if (!addend || addend->shape != second_.operands[0].shape || !addend->is_contiguous()) return false;
    slots_[Matmul::kResidual] = addend->reshaped(last_out().shape);
    return redirect(last_out());
  }

  const Graph& graph_;
  Node& fused_;
  std::array<Operand, wire::kSlots>& slots_;
  const Node& second_;
};

// A fused node needs a kernel. A matmul that overwrites its input must also hold all its tokens in VTCM at
// once, and fusion is not worth losing HMX for that.
bool is_profitable(const Graph& graph, const Node& first, const Node& fused, const device::Target& target) {
  const NodeOperands operands = graph.resolve(fused);
  if (!check_support(fused.op, operands, target).ok()) return false;
  const auto uses_hmx = [&](device::Operands matmul) {
    return select_kernel(Op::kMatmul, matmul, target).ok() && matmul.kernel != wire::Kernel::kVector;
  };
  return fused.op != Op::kMatmul || !device::MatmulOperands(operands).shape().in_place ||
         uses_hmx(operands) || !uses_hmx(graph.resolve(first));
}

// Moves the work of node `second` up into node `first`, if that is possible and profitable.
bool absorb(Graph& graph, NodeId first, NodeId second, const device::Target& target) {
  const Node& later = graph.nodes[second];
  const auto is_ready = [&](const Operand& operand) {
    const NodeId producer = operand ? graph.values[operand.value].producer : kNone;
    return producer == kNone || producer <= first || producer == second;
  };
  if (later.is_empty() || !std::ranges::all_of(later.operands, is_ready)) return false;
  Node fused = graph.nodes[first];
  if (!Patterns(graph, fused, later).match() || !can_place(graph, fused, first, second) ||
      !is_profitable(graph, graph.nodes[first], fused, target)) {
    return false;
  }
  fused.source_ops += "+" + later.source_ops;
  fused.result_name = later.result_name;
  graph.values[later.operands[0].value].producer = first;
  graph.nodes[first] = std::move(fused);
  graph.nodes[second].operands = {};
  return true;
}

// Tries the next node, which may be a sibling, and then the consumer of each result, however far away.
bool absorb_any(Graph& graph, NodeId id, const device::Target& target) {
  const Node& node = graph.nodes[id];
  if (node.is_empty() || (node.op != Op::kMatmul && node.op != Op::kNorm && node.op != Op::kRope))
    return false;
  NodeId next = id + 1;
  while (next < graph.nodes.size() && graph.nodes[next].is_empty()) ++next;
  if (next < graph.nodes.size() && absorb(graph, id, next, target)) return true;
  return std::ranges::any_of(std::span(node.operands).first(node.output_slots()), [&](const Operand& out) {
    if (!out) return false;
    const std::vector<NodeId>& consumers = graph.values[out.value].consumers;
    return consumers.size() == 1 && consumers[0] > next && absorb(graph, id, consumers[0], target);
  });
}

}  // namespace

Status fuse(Graph& graph, const device::Target& target) {
  for (NodeId id = 0; id < graph.nodes.size();) {
    if (!absorb_any(graph, id, target)) ++id;
  }
  graph.remove_emptied_nodes();
  return {};
}

}  // namespace hexatile::compiler
