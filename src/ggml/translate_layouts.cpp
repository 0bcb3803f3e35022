// The ops that move values, or choose them by their place.
#include "ggml/lowering.h"

namespace hexatile::plugin {
namespace {

using wire::Op;

// Copies the first source to the result, unless they are the same memory, and returns the part of the result
// that the parameters place the second source on.
Operand window_of_copy(Lowering& lowering, const Source& from) {
  if (from.tensor.view_src == nullptr) lowering.copy(from.out, from.src[0]);
  Operand window = from.out;
  window.offset = from.count(3);
  window.shape = from.src[1].shape;
  window.stride = {from.out.stride[0], from.count(0), from.count(1), from.count(2)};
  return window;
}

}  // namespace

Nodes concat(const Source& from) {
  std::vector<Node> nodes;
  const size_t axis = from.count(0);
  uint32_t first = 0;
  for (const Operand& part : {from.src[0], from.src[1]}) {
    if (part.shape[axis] != 0)
      nodes.push_back(copy_node(from.out.sliced(axis, first, part.shape[axis]), part));
    first += part.shape[axis];
  }
  return nodes;
}

// Circular padding grows the copy of the source along one axis after another.
Nodes pad(const Source& from) {
  const bool is_circular = from.count(8) != 0;
  const Shape& shape = from.src[0].shape;
  Operand inside = from.out;
  for (size_t axis = 0; axis < 4; ++axis) {
    if (from.tensor.op_params[2 * axis] < 0 || from.tensor.op_params[2 * axis + 1] < 0)
      return Status::error("padding cannot crop");
    if (is_circular && std::max(from.count(2 * axis), from.count(2 * axis + 1)) > shape[axis])
      return Status::error("circular padding cannot wrap twice");
    inside = inside.sliced(axis, from.count(2 * axis), shape[axis]);
  }
  Lowering lowering(from);
  if (!is_circular) lowering.fill(from.out, 0);
  lowering.copy(inside, from.src[0]);
  for (size_t axis = 0; is_circular && axis < 4; ++axis) {
    const uint32_t before = from.count(2 * axis);
    const uint32_t after = from.count(2 * axis + 1);
    inside.offset -= before * inside.stride[axis];
    inside.shape[axis] += before + after;
    if (before != 0) lowering.copy(inside.sliced(axis, 0, before), inside.sliced(axis, shape[axis], before));
    if (after != 0)
      lowering.copy(inside.sliced(axis, before + shape[axis], after), inside.sliced(axis, before, after));
  }
  return std::move(lowering).finish();
}

Nodes pad_reflected(const Source& from) {
  constexpr uint32_t kMaxColumns = 1024;
  const uint32_t before = from.count(0);
  const uint32_t after = from.count(1);
  const uint32_t last = from.src[0].shape[0] - 1;
  if (before + after > kMaxColumns) return Status::error("reflection is limited to {} columns", kMaxColumns);
  Lowering lowering(from);
  const auto copy_columns = [&](uint32_t to, uint32_t first, uint32_t count) {
    lowering.copy(from.out.sliced(0, to, count), from.src[0].sliced(0, first, count));
  };
  copy_columns(before, 0, last + 1);
  for (uint32_t distance = 1; distance <= before; ++distance) copy_columns(before - distance, distance, 1);
  for (uint32_t distance = 1; distance <= after; ++distance)
    copy_columns(before + last + distance, last - distance, 1);
  return std::move(lowering).finish();
}

// Each axis has a part that wraps around and one that does not, which makes up to 16 blocks.
Nodes roll(const Source& from) {
  Lowering lowering(from);
  for (uint32_t wrapped_axes = 0; wrapped_axes < 16; ++wrapped_axes) {
    Operand to = from.out;
    Operand block = from.src[0];
    for (size_t axis = 0; axis < 4; ++axis) {
      const uint32_t size = from.out.shape[axis];
      const uint32_t shift = (from.count(axis) + size) % size;
      const bool wraps = ((wrapped_axes >> axis) & 1) != 0;
      to = to.sliced(axis, wraps ? 0 : shift, wraps ? shift : size - shift);
      block = block.sliced(axis, wraps ? size - shift : 0, to.shape[axis]);
    }
    if (std::ranges::min(to.shape) != 0) lowering.copy(to, block);
  }
  return std::move(lowering).finish();
}

Nodes set(const Source& from) {
  Lowering lowering(from);
  lowering.copy(window_of_copy(lowering, from), from.src[1]);
  return std::move(lowering).finish();
}

Nodes accumulate(const Source& from) {
  Lowering lowering(from);
  const Operand window = window_of_copy(lowering, from);
  lowering.binary(wire::Binary::Kind::kAdd, window, window, from.src[1]);
  return std::move(lowering).finish();
}

Nodes triangle(const Source& from) {
  // In the order of ggml_tri_type.
  constexpr auto kBands =
      std::to_array<wire::Band>({{0, INT32_MAX}, {1, INT32_MAX}, {INT32_MIN, 0}, {INT32_MIN, -1}});
  if (from.count(0) >= kBands.size()) return Status::error("this triangle has no kernel");
  return one(Op::kBand, {from.out, from.src[0]}, kBands[from.count(0)]);
}

Nodes diagonal(const Source& from) {
  Operand repeated = from.src[0];
  repeated.shape[1] = repeated.shape[0];
  repeated.stride[1] = 0;
  return one(Op::kBand, {from.out, repeated}, wire::Band{0, 0});
}

Nodes causal_mask(const Source& from) {
  return one(Op::kBand, {from.out, from.src[0]},
             wire::Band{INT32_MIN, from.tensor.op_params[0], -__builtin_inff()});
}

}  // namespace hexatile::plugin
