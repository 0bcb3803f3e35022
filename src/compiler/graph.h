#pragma once

#include <algorithm>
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
  kDram,      // at the value's storage
  kVtcm,      // in the part of VTCM that is kept for values, at the storage's offset
  kFused,     // inside one command: it has no memory of its own
  kUnplaced,  // a temporary that the compiler may put anywhere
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

  std::array<std::vector<Node>, wire::kChains> chains;  // its steps: see wire::Command
  uint32_t value_bytes = 0;                             // the same

  // Calls visit(operand, is_output) for each operand of the node and its steps.
  template <class Visit>
  void for_each_operand(Visit visit) const {
    const auto visit_slots = [&](const Node& node) {
      for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
        if (node.operands[slot]) visit(node.operands[slot], slot < node.output_slots());
      }
    };
    visit_slots(*this);
    for (const std::vector<Node>& chain : chains) std::ranges::for_each(chain, visit_slots);
  }

  bool is_empty() const { return !operands[0] && chains[0].empty(); }
  uint32_t output_slots() const { return device::rules_of(op).outputs; }
  std::string label() const { return source_ops + " (" + result_name + ")"; }
};

struct BufferInfo {
  uint32_t bytes = 0;
  bool persistent = false;  // it holds weights, caches or state, and not one graph's temporaries
};

// Bytes of one of a graph's buffers.
struct Range {
  uint32_t buffer;
  uint32_t offset;
  uint32_t bytes;
};

// A node's operands, which own its steps.
class NodeOperands : public device::Operands {
 public:
  NodeOperands(const device::Operands& own, std::vector<device::Step> all)
      : Operands(own), steps_(std::move(all)) {
    steps = steps_.data();
  }
  NodeOperands(const NodeOperands&) = delete;
  NodeOperands& operator=(const NodeOperands&) = delete;

 private:
  std::vector<device::Step> steps_;
};

struct Graph {
  std::vector<BufferInfo> buffers;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Range> spare;   // the storage that the unplaced values came with
  uint32_t stream_bytes = 0;  // see device::Target

  // Recomputes every value's producer and consumers. Call it after adding, removing or rewiring nodes.
  void link();

  // Removes the nodes that a pass has left with no operands or steps, and links. Values that then have no use
  // count as fused.
  void remove_emptied_nodes();

  // Whether the operand is all of its value, in the same order.
  bool is_whole(const Operand& operand) const;
  // An operand, or all of a node's, with buffers, offsets and layouts as the device sees them.
  device::View resolve(const Operand& operand) const;
  NodeOperands resolve(const Node& node) const;

  // The first of a chain of values that update one another, and so share memory.
  ValueId root_of(ValueId id) const {
    while (values[id].base != kNone) id = values[id].base;
    return id;
  }
  // Whether `use` reads all of `result`, and nothing else inside or outside the graph reads any of it.
  bool is_only_use(const Operand& result, const Operand& use) const;
  // Whether one node writes memory that the other reads or writes.
  bool overwrites(const Node& writer, const Node& other) const;
  // Whether memory allows node `later` to run before all the nodes between `first` and itself.
  bool can_hoist(NodeId later, NodeId first) const;
};

// Whether this slot of an op takes weights, which may be tiled and may be split into shards.
constexpr bool is_weight_slot(wire::Op op, uint32_t slot) {
  return op == wire::Op::kMatmul ? slot >= wire::Matmul::kWeights && slot < wire::Matmul::kBias
                                 : op == wire::Op::kGetRows && slot == wire::Indexed::kTable;
}

}  // namespace hexatile::compiler
