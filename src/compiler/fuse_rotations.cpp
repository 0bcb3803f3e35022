// For a quantised cache, llama.cpp rotates the queries by a Hadamard matrix, and the results back. HMX does
// that on attention's own tiles, far faster than HVX does on rows.
#include <utility>

#include "compiler/passes.h"
#include "device/attention/matrix.h"

namespace hexatile::compiler {
namespace {

using wire::Attention;
using wire::OneInput;
using wire::Op;

// Fewer rows than this would fill their tiles with several heads.
constexpr uint32_t kMinRows = 4 * kernels::kTileRows;
// Each chunk of cells has its results rotated, which costs more than it saves in a deeper cache.
constexpr uint32_t kMaxCells = 6144;

// Whether a value is a temporary that one node reads, and whose memory no other value shares.
bool is_private(const Value& value) {
  return value.space == Space::kUnplaced && value.base == kNone && value.consumers.size() == 1;
}

// Gives attention the value on the far side of a rotation in place of the one in `slot`.
void absorb(Graph& graph, NodeId id, uint32_t slot, const device::Target& target) {
  const bool is_query = slot == Attention::kQuery;
  Node fused = graph.nodes[id];
  Operand& operand = fused.operands[slot];
  const Value& value = graph.values[operand.value];
  if (!is_private(value)) return;
  const NodeId other = is_query ? value.producer : value.consumers[0];
  if (other == kNone || graph.nodes[other].op != Op::kHadamard) return;
  Node& rotation = graph.nodes[other];
  const Operand& near = rotation.operands[is_query ? OneInput::kOut : OneInput::kInput];
  const Operand& far = rotation.operands[is_query ? OneInput::kInput : OneInput::kOut];
  const uint32_t size = near.shape[0];
  const auto is_whole_rotations = [&](uint32_t bytes) { return bytes % (size * sizeof(float)) == 0; };
  if (!graph.is_whole(near) || !graph.is_whole(far) || !is_private(graph.values[far.value]) ||
      size > kernels::kMaxRotation || !is_whole_rotations(operand.offset) ||
      !std::all_of(&operand.stride[1], operand.stride.end(), is_whole_rotations)) {
    return;
  }
  auto params = fused.params.as<Attention>();
  (is_query ? params.query_rotation : params.out_rotation) = static_cast<uint16_t>(size);
  fused.params = wire::Params::of(params);
  operand.value = far.value;
  fused.source_ops =
      is_query ? rotation.source_ops + "+" + fused.source_ops : fused.source_ops + "+" + rotation.source_ops;
  if (!retune(graph, fused, target)) return;
  graph.nodes[id] = std::move(fused);
  rotation.operands = {};
}

}  // namespace

Status fuse_rotations(Graph& graph, const device::Target& target) {
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    if (graph.nodes[id].op != Op::kAttention || graph.nodes[id].kernel != wire::Kernel::kHmx) continue;
    const NodeOperands operands = graph.resolve(graph.nodes[id]);
    const device::attention::Problem problem(operands);
    if (problem.head_rows < kMinRows) continue;
    absorb(graph, id, Attention::kQuery, target);
    if (problem.cells <= kMaxCells) absorb(graph, id, Attention::kOut, target);
  }
  graph.remove_emptied_nodes();
  return {};
}

}  // namespace hexatile::compiler
