// The largest results of HMX, which would otherwise cross DRAM twice as F32.
#include <algorithm>
#include <tuple>

#include "compiler/kernels.h"
#include "compiler/passes.h"

namespace hexatile::compiler {
namespace {

using wire::Binary;
using wire::Matmul;
using wire::Op;

bool is_on_hmx(const Node& node) { return node.op == Op::kMatmul && node.kernel != wire::Kernel::kVector; }
bool is_binary(const Node& node, Binary::Kind kind) {
  return node.op == Op::kBinary && node.params.as<Binary>().kind == kind;
}

// The node that alone reads a temporary, or kNone.
NodeId only_consumer(const Graph& graph, const Operand& result) {
  const Value& value = graph.values[result.value];
  return value.space == Space::kUnplaced && graph.is_only_use(result, result) ? value.consumers[0] : kNone;
}

// llama.cpp multiplies the experts' outputs by their weights, and then adds a view of each to those before
// it.
void fuse_weighted_sum(Graph& graph, NodeId id, const device::Target& target) {
  Node fused = graph.nodes[id];
  const Operand experts = fused.operands[Matmul::kOut];
  const NodeId product_id = only_consumer(graph, experts);
  if (product_id == kNone || !is_binary(graph.nodes[product_id], Binary::Kind::kMultiply)) return;
  const auto& [product, left, weights] = std::tie(graph.nodes[product_id].operands[Binary::kOut],
                                                  graph.nodes[product_id].operands[Binary::kLeft],
                                                  graph.nodes[product_id].operands[Binary::kRight]);
  const Value& terms = graph.values[product.value];
  const NodeId weigher = graph.values[weights.value].producer;
  const uint32_t used = experts.shape[1];
  if (left.value != experts.value || left.shape != experts.shape || !graph.is_whole(left) ||
      !graph.is_whole(product) || terms.space != Space::kUnplaced || used < 2 ||
      terms.consumers.size() != used || (weigher != kNone && weigher > id)) {
    return;
  }
  const auto is_term = [&](const Operand& view, uint32_t index) {
    return view.value == product.value && view.offset == index * product.stride[1] && view.has_dense_rows() &&
           view.shape == Shape{experts.shape[0], experts.shape[2], 1, 1} &&
           view.stride[1] == product.stride[2];
  };
  Operand total;
  for (uint32_t index = 1; index < used; ++index) {
    const Node& add = graph.nodes[terms.consumers[index]];
    if (!is_binary(add, Binary::Kind::kAdd) || !is_term(add.operands[Binary::kRight], index) ||
        !(index == 1 ? is_term(add.operands[Binary::kLeft], 0)
                     : graph.is_only_use(total, add.operands[Binary::kLeft]))) {
      return;
    }
    total = add.operands[Binary::kOut];
  }
  fused.operands[Matmul::kOut] = total;
  fused.operands[Matmul::kExpertWeights] = weights;
  fused.source_ops += "+MUL+ADD";
  fused.result_name = graph.nodes[terms.consumers.back()].result_name;
  if (graph.values[total.value].space != Space::kUnplaced || graph.values[total.value].base != kNone ||
      !retune(graph, fused, target))
    return;
  graph.nodes[id] = std::move(fused);
  for (const NodeId add : terms.consumers) graph.nodes[add].operands = {};
  graph.nodes[product_id].operands = {};
}

// llama.cpp itself rounds these values to 8 bits for quantised weights, so BF16 adds little to that error.
void narrow_result(Graph& graph, NodeId id, const device::Target& target) {
  Node producer = graph.nodes[id];
  const NodeId user = only_consumer(graph, producer.operands[0]);
  if (user == kNone || !is_on_hmx(graph.nodes[user])) return;
  Node consumer = graph.nodes[user];
  Operand& out = producer.operands[0];
  Operand& input = consumer.operands[Matmul::kInput];
  const auto is_float_matrix = [](const Operand& weights) { return weights && !is_quantised(weights.type); };
  if (!graph.is_only_use(out, input) || out.shape[0] % 2 != 0 ||
      std::ranges::any_of(std::span(consumer.operands).subspan(Matmul::kWeights, Matmul::kMaxMatrices),
                          is_float_matrix)) {
    return;
  }
  wire::Tensor& storage = graph.values[out.value].storage;
  const wire::Tensor wide = storage;
  for (wire::Tensor* tensor : std::initializer_list<wire::Tensor*>{&storage, &out, &input}) {
    tensor->type = Type::kBF16;
    tensor->set_contiguous_strides();
  }
  if (retune(graph, producer, target) && producer.kernel != wire::Kernel::kVector &&
      retune(graph, consumer, target)) {
    graph.nodes[id] = std::move(producer);
    graph.nodes[user] = std::move(consumer);
  } else {
    storage = wide;
  }
}

}  // namespace

Status shrink_results(Graph& graph, const device::Target& target) {
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.kernel == wire::Kernel::kVector) continue;
    if (node.op == Op::kAttention || node.epilogue.has_glu()) {
      narrow_result(graph, id, target);
    } else if (node.op == Op::kMatmul && node.operands[Matmul::kExpertIds]) {
      fuse_weighted_sum(graph, id, target);
    }
  }
  graph.remove_emptied_nodes();
  return {};
}

}  // namespace hexatile::compiler
