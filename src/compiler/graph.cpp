#include "compiler/graph.h"

namespace hexatile::compiler {

Operand Operand::reshaped(const Shape& new_shape, uint32_t skipped_bytes) const {
  Operand result = *this;
  result.offset += skipped_bytes;
  result.shape = new_shape;
  result.set_contiguous_strides();
  return result;
}

Operand Operand::sliced(size_t axis, uint32_t first, uint32_t count) const {
  Operand result = *this;
  result.offset += (axis == 0 ? first / info(type).block_values : first) * stride[axis];
  result.shape[axis] = count;
  return result;
}

void Graph::link() {
  for (Value& value : values) {
    value.producer = kNone;
    value.consumers.clear();
  }
  for (NodeId id = 0; id < nodes.size(); ++id) {
    nodes[id].for_each_operand([&](const Operand& operand, bool is_output) {
      Value& value = values[operand.value];
      if (!is_output) return value.consumers.push_back(id);
      value.producer = id;
      if (value.base != kNone) values[value.base].consumers.push_back(id);
    });
  }
}

void Graph::remove_emptied_nodes() {
  std::erase_if(nodes, [](const Node& node) { return node.is_empty(); });
  link();
  for (Value& value : values) {
    if (value.producer == kNone && value.consumers.empty()) value.space = Space::kFused;
  }
}

bool Graph::is_whole(const Operand& operand) const {
  return operand && operand.is_contiguous() &&
         wire::extent(operand) == wire::extent(values[operand.value].storage);
}

device::View Graph::resolve(const Operand& operand) const {
  if (!operand) return {};
  const Value& value = values[operand.value];
  device::View view{operand, nullptr};
  view.buffer = value.storage.buffer;
  // Each unplaced value stands in a buffer of its own, and so overlaps no other.
  if (value.space == Space::kUnplaced)
    view.buffer = static_cast<uint16_t>(wire::kMaxBuffers + root_of(operand.value));
  if (value.space == Space::kVtcm) view.buffer = wire::kVtcmBuffer;
  if (value.space == Space::kFused) view.buffer = wire::kFusedBuffer;
  view.offset += value.storage.offset;
  view.flags = value.layout == Layout::kTiles ? wire::kTiled : 0;
  return view;
}

NodeOperands Graph::resolve(const Node& node) const {
  const auto own_operands = [&](const Node& each) {
    device::Operands operands{
        .params = each.params, .epilogue = each.epilogue, .kernel = each.kernel, .tuning = each.tuning};
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) operands.views[slot] = resolve(each.operands[slot]);
    return operands;
  };
  device::Operands operands = own_operands(node);
  std::vector<device::Step> steps;
  for (uint32_t chain = 0; chain < wire::kChains; ++chain) {
    operands.chain_steps[chain] = static_cast<uint8_t>(node.chains[chain].size());
    for (const Node& step : node.chains[chain]) steps.push_back({step.op, own_operands(step)});
  }
  return {operands, std::move(steps)};
}

bool Graph::is_only_use(const Operand& result, const Operand& use) const {
  if (use.value != result.value || !is_whole(result) || !is_whole(use)) return false;
  const Value& value = values[result.value];
  return !value.observed && value.base == kNone && value.consumers.size() == 1;
}

bool Graph::overwrites(const Node& writer, const Node& other) const {
  bool found = false;
  writer.for_each_operand([&](const Operand& out, bool is_output) {
    if (!is_output) return;
    const device::View written = resolve(out);
    other.for_each_operand(
        [&](const Operand& operand, bool) { found = found || written.overlaps(resolve(operand)); });
  });
  return found;
}

bool Graph::can_hoist(NodeId later, NodeId first) const {
  for (NodeId id = first + 1; id < later; ++id) {
    if (overwrites(nodes[later], nodes[id]) || overwrites(nodes[id], nodes[later])) return false;
  }
  return true;
}

}  // namespace hexatile::compiler
