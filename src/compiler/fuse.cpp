#include "runtime/graph/fusion.h"

#include <algorithm>

#include "device/op.h"
#include "ggml/translate.h"

namespace hexatile::runtime {
namespace {

using wire::Matmul;
using wire::Op;

// Whether `consumer` is all of `result`, in the same order, and nothing else looks at it.
bool is_only_use(const Operand& result, const Operand& consumer, const Graph& graph) {
  if (!result || !consumer || !result.is_contiguous() || !consumer.is_contiguous() ||
      consumer.address() != result.address() ||
      ggml_nelements(consumer.tensor) != ggml_nelements(result.tensor)) {
    return false;
  }
  // A result that is a view changes its source, which others may read.
  if (result.tensor->view_src != nullptr) return false;
  for (const ggml_tensor* link = consumer.tensor;; link = link->src[0]) {
    if (graph.uses(link) != 1 || (link->flags & GGML_TENSOR_FLAG_OUTPUT) != 0) return false;
    if (link == result.tensor) return true;
    if (!is_view(*link)) return false;
  }
}

// If `second` is a commutative op of this kind on `result`, its other operand.
std::optional<Operand> other_operand(const Operand& result, const Step& second, wire::Binary::Kind kind,
                                     const Graph& graph) {
  if (second.op != Op::kBinary || second.params.as<wire::Binary>().kind != kind) return std::nullopt;
  const Operand& out = second.slots[wire::Binary::kOut];
  const Operand& left = second.slots[wire::Binary::kLeft];
  const Operand& right = second.slots[wire::Binary::kRight];
  if (!out.is_contiguous() || out.shape[0] != result.shape[0]) return std::nullopt;
  if (is_only_use(result, left, graph)) return right;
  if (right.shape == left.shape && is_only_use(result, right, graph)) return left;
  return std::nullopt;
}

void redirect(Operand& result, const Step& second) { result = second.slots[0].reshaped(result.shape); }

// norm * weight + bias.
bool fuse_norm(Step& norm, const Step& second, const Graph& graph) {
  Operand& out = norm.slots[wire::Norm::kOut];
  if (norm.slots[wire::Norm::kBias] || second.slots[0].shape != out.shape) return false;
  const bool weighted = bool{norm.slots[wire::Norm::kWeight]};
  const auto row =
      other_operand(out, second, weighted ? wire::Binary::Kind::kAdd : wire::Binary::Kind::kMultiply, graph);
  if (!row) return false;
  norm.slots[weighted ? wire::Norm::kBias : wire::Norm::kWeight] = *row;
  redirect(out, second);
  return true;
}

// RoPE straight into the KV cache.
bool fuse_rope(Step& rope, const Step& second, const Graph& graph) {
  if (second.op != Op::kSetRows || rope.slots[wire::Rope::kCacheRows] ||
      !is_only_use(rope.slots[wire::Rope::kOut], second.slots[wire::Indexed::kTable], graph)) {
    return false;
  }
  const Operand& rows = second.slots[wire::Indexed::kTable];
  if (rows.shape[2] != 1 || rows.shape[3] != 1) return false;
  rope.slots[wire::Rope::kOut] = second.slots[wire::Indexed::kOut];
  rope.slots[wire::Rope::kCacheRows] = second.slots[wire::Indexed::kIndices];
  return true;
}

class MatmulFusion {
 public:
  MatmulFusion(Step& step, const Graph& graph) : step_(step), slots_(step.slots), graph_(graph) {
    while (count_ < Matmul::kMaxMatrices && slots_[Matmul::kWeights + count_]) ++count_;
  }

  bool absorb(const Step& second) {
    if (slots_[Matmul::kResidual]) return false;
    if (has_glu()) return residual(second);
    return sibling(second) || glu(second) || bias(second) || (count_ == 1 && residual(second));
  }

 private:
  bool has_glu() const { return step_.params.as<Matmul>().glu.activation != wire::Activation::kNone; }
  Operand& last_out() { return slots_[Matmul::kOut + (has_glu() ? 0 : count_ - 1)]; }

  bool sibling(const Step& second) {
    if (second.op != Op::kMatmul || count_ == Matmul::kMaxMatrices ||
        slots_[Matmul::kInput].tensor != second.slots[Matmul::kInput].tensor ||
        slots_[Matmul::kInput].shape != second.slots[Matmul::kInput].shape ||
        slots_[Matmul::kExpertIds].tensor != second.slots[Matmul::kExpertIds].tensor) {
      return false;
    }
    slots_[Matmul::kWeights + count_] = second.slots[Matmul::kWeights];
    slots_[Matmul::kOut + count_] = second.slots[Matmul::kOut];
    return true;
  }

  bool glu(const Step& second) {
    if (second.op != Op::kGlu || count_ != 2 || !second.slots[wire::Glu::kOut].is_contiguous()) return false;
    const auto feeds = [&](uint32_t matrix, uint32_t slot) {
      return is_only_use(slots_[Matmul::kOut + matrix], second.slots[slot], graph_);
    };
    if (feeds(1, wire::Glu::kGate) && feeds(0, wire::Glu::kUp)) {
      std::swap(slots_[Matmul::kWeights], slots_[Matmul::kWeights + 1]);
      std::swap(slots_[Matmul::kBias], slots_[Matmul::kBias + 1]);
    } else if (!feeds(0, wire::Glu::kGate) || !feeds(1, wire::Glu::kUp)) {
      return false;
    }
    slots_[Matmul::kOut + 1] = {};
    redirect(slots_[Matmul::kOut], second);
    step_.params = wire::Params::of(Matmul{second.params.as<wire::Glu>()});
    return true;
  }

  bool bias(const Step& second) {
    Operand& slot = slots_[Matmul::kBias + count_ - 1];
    if (slot) return false;
    if (const Operand& ids = slots_[Matmul::kExpertIds]) {
      if (second.op != Op::kAddRows || second.slots[wire::Indexed::kIndices].tensor != ids.tensor ||
          !second.slots[0].is_contiguous() ||
          !is_only_use(last_out(), second.slots[wire::Indexed::kAddend], graph_)) {
        return false;
      }
      slot = second.slots[wire::Indexed::kTable];
    } else {
      const auto row = other_operand(last_out(), second, wire::Binary::Kind::kAdd, graph_);
      if (!row || ggml_nrows(row->tensor) != 1 || !graph_.home(row->tensor).lasting) return false;
      slot = *row;
    }
    redirect(last_out(), second);
    return true;
  }

  bool residual(const Step& second) {
    const auto addend = other_operand(last_out(), second, wire::Binary::Kind::kAdd, graph_);
    if (!addend || addend->shape != second.slots[0].shape || !addend->is_contiguous()) return false;
    slots_[Matmul::kResidual] = addend->reshaped(last_out().shape);
    redirect(last_out(), second);
    return true;
  }

  Step& step_;
  std::array<Operand, wire::kSlots>& slots_;
  const Graph& graph_;
  uint32_t count_ = 0;
};

// ggml placed each result believing that the nodes before it were done. So a fused output may lie on what
// is still to be read, which is safe only where the op reads each value before it writes that place.
bool is_safe(const Step& step) {
  for (uint32_t out = 0; out < device::rules_of(step.op).outputs; ++out) {
    for (uint32_t other = out + 1; other < wire::kSlots; ++other) {
      if (!step.slots[out].overlaps(step.slots[other])) continue;
      // The matmul op itself sees to this one, by preparing all tokens first.
      if (step.op == Op::kMatmul && other == Matmul::kInput) continue;
      const bool elementwise =
          (step.op == Op::kMatmul && other == Matmul::kResidual && out == Matmul::kOut) ||
          (step.op == Op::kNorm && other == wire::Norm::kInput);
      if (!elementwise || !step.slots[out].same_place(step.slots[other])) return false;
    }
  }
  return true;
}

bool is_weight_matmul(const ggml_tensor& node) {
  return (node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_MUL_MAT_ID) && node.src[0]->op == GGML_OP_NONE;
}

// 2 if the next node adds a bias to this matmul, else 1.
size_t length_with_bias(std::span<ggml_tensor*> nodes, size_t index) {
  if (index + 1 == nodes.size()) return 1;
  const ggml_tensor& next = *nodes[index + 1];
  const bool adds =
      next.op == GGML_OP_ADD || (next.op == GGML_OP_ADD_ID && next.src[2] == nodes[index]->src[2]);
  return adds && next.src[0] == nodes[index] && next.src[1]->op == GGML_OP_NONE ? 2 : 1;
}

// Whether a node changes, in place, something that one of `readers` reads.
bool changes_a_source(const ggml_tensor& node, std::span<ggml_tensor* const> readers) {
  if (node.view_src == nullptr || is_view(node)) return false;
  return std::ranges::any_of(readers, [&](const ggml_tensor* reader) {
    return std::ranges::any_of(reader->src, [&](const ggml_tensor* source) {
      return source != nullptr && (source == node.view_src || source->view_src == node.view_src);
    });
  });
}

}  // namespace

std::optional<Step> fuse(const Step& first, const Step& second, const Graph& graph) {
  if (first.op != Op::kMatmul && first.op != Op::kNorm && first.op != Op::kRope) return std::nullopt;
  if (first.is_partial || second.is_partial) return std::nullopt;
  Step fused = first;
  const bool merged = first.op == Op::kMatmul ? MatmulFusion(fused, graph).absorb(second)
                      : first.op == Op::kNorm ? fuse_norm(fused, second, graph)
                                              : fuse_rope(fused, second, graph);
  if (!merged || !is_safe(fused)) return std::nullopt;
  fused.nodes.push_back(second.nodes.front());
  return fused;
}

void gather_siblings(std::span<ggml_tensor*> nodes) {
  // Far enough to cross Q's and K's norms and rotations.
  constexpr size_t kReach = 32;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const ggml_tensor& first = *nodes[index];
    if (!is_weight_matmul(first)) continue;
    const size_t place = index + length_with_bias(nodes, index);
    for (size_t later = place; later < std::min(nodes.size(), place + kReach); ++later) {
      const ggml_tensor& node = *nodes[later];
      if (!is_weight_matmul(node) || node.src[1] != first.src[1] || node.src[2] != first.src[2]) continue;
      const std::span<ggml_tensor*> moved = nodes.subspan(later, length_with_bias(nodes, later));
      const std::span<ggml_tensor*> passed = nodes.subspan(place, later - place);
      if (std::ranges::none_of(passed,
                               [&](const ggml_tensor* other) { return changes_a_source(*other, moved); })) {
        std::rotate(passed.data(), moved.data(), moved.data() + moved.size());
      }
      break;
    }
  }
}

}  // namespace hexatile::runtime
