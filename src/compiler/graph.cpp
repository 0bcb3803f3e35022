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
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      if (!nodes[id].operands[slot]) continue;
      Value& value = values[nodes[id].operands[slot].value];
      if (slot >= nodes[id].output_slots()) {
        value.consumers.push_back(id);
      } else {
        value.producer = id;
        if (value.base != kNone) values[value.base].consumers.push_back(id);
      }
    }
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
  view.offset += value.storage.offset;
  view.flags = value.layout == Layout::kTiles ? wire::kTiled : 0;
  return view;
}

device::Operands Graph::resolve(const Node& node) const {
  device::Operands operands{
      .params = node.params, .epilogue = node.epilogue, .kernel = node.kernel, .tuning = node.tuning};
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) operands.views[slot] = resolve(node.operands[slot]);
  return operands;
}

}  // namespace hexatile::compiler
