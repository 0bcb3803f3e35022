#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "device/op.h"

// The compiler's graph: nodes in the order of execution, over values in SSA form. Every write makes a new
// value, so an in-place op yields a second value with the same storage as the first.
namespace hexatile::compiler {

using ValueId = uint32_t;  // index into Graph::values
using NodeId = uint32_t;   // index into Graph::nodes
inline constexpr uint32_t kNone = UINT32_MAX;

using Shape = std::array<uint32_t, 4>;

enum class Space : uint8_t {
  kDram,  // at the value's storage
  kVtcm,  // on chip, inside one command: its storage is never touched
};

enum class Layout : uint8_t { kRows, kTiles };

struct Value {
  std::string name;
  wire::Tensor storage{};  // its type and shape, and the memory that the graph's owner allocated for it
  Space space = Space::kDram;
  Layout layout = Layout::kRows;
  bool observed = false;  // something outside the graph may read it, so it must end up in its storage
  // If the producer writes only a part, such as some rows of a KV cache: the value that supplies the rest.
  ValueId base = kNone;

  // Filled in by Graph::link(). A node is listed once for each of its uses, and `base` counts as a use.
  NodeId producer = kNone;  // kNone for an input of the graph
  std::vector<NodeId> consumers;
};

// A strided view of a value. The offset counts from the value's start; `buffer` and `flags` are unused.
struct Operand : wire::Tensor {
  ValueId value = kNone;

  explicit operator bool() const { return value != kNone; }
  // The same bytes, from `skipped_bytes` on, as a contiguous tensor of another shape.
  Operand reshaped(const Shape& new_shape, uint32_t skipped_bytes = 0) const;
  // Entries [first, first + count) of one axis.
  Operand sliced(size_t axis, uint32_t first, uint32_t count) const;
};

struct Node {
  wire::Op op;
  wire::Params params;
  std::array<Operand, wire::kSlots> operands{};  // by the op's slots in wire/ops.h
  wire::Epilogue epilogue;
  wire::Kernel kernel = wire::Kernel::kVector;
  wire::Tuning tuning;
  std::string source_ops;   // what it was translated from, as in "RMS_NORM+MUL"
  std::string result_name;  // of the last of those

  uint32_t output_slots() const { return device::rules_of(op).outputs; }
  std::string label() const { return source_ops + " (" + result_name + ")"; }
};

struct BufferInfo {
  uint32_t bytes = 0;
  bool persistent = false;  // it holds weights, caches or state, and not one graph's temporaries
};

struct Graph {
  std::vector<BufferInfo> buffers;
  std::vector<Value> values;
  std::vector<Node> nodes;

  // Recomputes every value's producer and consumers. Call it after adding, removing or rewiring nodes.
  void link();

  // Whether the operand is all of its value, in the same order.
  bool is_whole(const Operand& operand) const;
  // An operand, or all of a node's, with buffers, offsets and layouts as the device sees them.
  device::View resolve(const Operand& operand) const;
  device::Operands resolve(const Node& node) const;
};

// Whether this slot of an op takes weights, which may be tiled and may be split into shards.
constexpr bool is_weight_slot(wire::Op op, uint32_t slot) {
  return op == wire::Op::kMatmul ? slot >= wire::Matmul::kWeights && slot < wire::Matmul::kBias
                                 : op == wire::Op::kGetRows && slot == wire::Indexed::kTable;
}

}  // namespace hexatile::compiler
