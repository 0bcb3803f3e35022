// llama.cpp gathers a recurrent layer's state from its cache with GET_ROWS, and copies the new one back. For
// a convolution it also transposes the tokens and joins them to the state. This pass leaves one command that
// works on the cache in place.
#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/kernels.h"
#include "compiler/passes.h"

namespace hexatile::compiler {
namespace {

using device::View;
using wire::CausalConv;
using wire::DeltaNet;
using wire::OneInput;
using wire::Op;
using wire::Recurrence;

// What a fusion may take in. It tries all of these first, then gives up the lowest first.
enum Extra : uint32_t { kBefore = 1, kAfter = 2, kGather = 4, kWriteBack = 8, kAllExtras = 15 };

// One node that is to replace several.
struct Fusion {
  Node node;
  std::vector<NodeId> members;
  // The member that used each operand, which says when its memory holds the right value or is free.
  std::array<NodeId, wire::kSlots> users{};

  void set(uint32_t slot, const Operand& operand, NodeId user) {
    node.operands[slot] = operand;
    users[slot] = user;
    if (!has(user)) members.push_back(user);
  }
  bool has(NodeId id) const { return std::ranges::find(members, id) != members.end(); }
};

// Whether two operands step through their values alike.
bool is_same_layout(const Operand& a, const Operand& b) {
  for (size_t axis = 0; axis < 4; ++axis) {
    if (a.shape[axis] != 1 && a.stride[axis] != b.stride[axis]) return false;
  }
  return a.offset == b.offset && a.type == b.type && a.shape == b.shape;
}

class Fuser {
 public:
  Fuser(Graph& graph, const device::Target& target) : graph_(graph), target_(target) {}

  void fuse(NodeId id) {
    const Op op = graph_.nodes[id].op;
    if (!graph_.nodes[id].operands[0] || (op != Op::kDeltaNet && op != Op::kShortConv)) return;
    for (uint32_t extras = kAllExtras; extras != 0; --extras) {
      const std::optional<Fusion> fusion =
          op == Op::kDeltaNet ? delta_net(id, extras) : convolution(id, extras);
      if (!fusion || fusion->members.size() == 1 ||
          !check_support(fusion->node.op, graph_.resolve(fusion->node), target_).ok())
        continue;
      for (const NodeId position : {id, fusion->users[Recurrence::kFirstInput]}) {
        if (can_run_at(*fusion, position)) return replace(*fusion, position);
      }
    }
  }

 private:
  const Operand& operand_of(NodeId id, uint32_t slot) const { return graph_.nodes[id].operands[slot]; }
  bool is(NodeId id, Op op) const { return id != kNone && graph_.nodes[id].op == op && operand_of(id, 0); }

  bool is_private(ValueId id) const {
    return !graph_.values[id].observed && graph_.values[id].consumers.size() == 1;
  }

  // The node that writes all of this operand's value for it alone, or kNone.
  NodeId sole_producer(const Operand& use) const {
    const NodeId producer = graph_.values[use.value].producer;
    return producer != kNone && is_private(use.value) && graph_.is_whole(use) &&
                   graph_.is_whole(operand_of(producer, 0))
               ? producer
               : kNone;
  }

  void gather_state(Fusion& fusion) const {
    const Operand state = fusion.node.operands[Recurrence::kState];
    const NodeId gather = sole_producer(state);
    if (!is(gather, Op::kGetRows) || operand_of(gather, 0).shape != state.shape) return;
    const auto shard = graph_.nodes[gather].params.as<wire::Indexed>();
    if (shard.rows_before != 0 || shard.rows_after != 0) return;
    fusion.set(Recurrence::kState, operand_of(gather, wire::Indexed::kTable), gather);
    fusion.set(Recurrence::kStateRows, operand_of(gather, wire::Indexed::kIndices), gather);
  }

  // Takes in the L2_NORM, or the RMS_NORM and SCALE, of a query or key.
  DeltaNet::Norm take_norm(Fusion& fusion, uint32_t slot) const {
    const Operand use = fusion.node.operands[slot];
    NodeId id = sole_producer(use);
    float scale = 1;
    if (is(id, Op::kUnary)) {
      const auto unary = graph_.nodes[id].params.as<wire::Unary>();
      if (unary.kind != wire::Unary::Kind::kAffine || !(unary.a > 0) || unary.b != 0) return {};
      scale = unary.a;
      fusion.members.push_back(id);
      id = sole_producer(operand_of(id, wire::Unary::kInput));
    }
    if (!is(id, Op::kNorm) || operand_of(id, wire::Norm::kWeight) || operand_of(id, wire::Norm::kBias) ||
        operand_of(id, 0).shape != use.shape)
      return {};
    fusion.set(slot, operand_of(id, wire::Norm::kInput), id);
    const auto norm = graph_.nodes[id].params.as<wire::Norm>();
    const auto size = static_cast<float>(use.shape[0]);
    if (norm.kind == wire::Norm::Kind::kL2) return {.scale = scale, .floor = norm.epsilon * norm.epsilon};
    if (norm.kind == wire::Norm::Kind::kRms)
      return {.scale = scale * std::sqrt(size), .epsilon = norm.epsilon * size};
    return {};
  }

  // Takes in the copy that is the only reader of a delta net's new state.
  void write_back(Fusion& fusion) const {
    const Operand new_state = fusion.node.operands[Recurrence::kNewState];
    const Value& value = graph_.values[new_state.value];
    const View written = graph_.resolve(new_state);
    std::vector<NodeId> readers;
    for (const NodeId id : value.consumers) {
      for (const Operand& operand : graph_.nodes[id].operands) {
        if (operand && graph_.values[operand.value].base == new_state.value) return;
        if (operand.value == new_state.value && graph_.resolve(operand).overlaps(written))
          readers.push_back(id);
      }
    }
    if (value.observed || readers.size() != 1 || !is(readers[0], Op::kCopy)) return;
    const Operand& read = operand_of(readers[0], OneInput::kInput);
    const Operand& to = operand_of(readers[0], OneInput::kOut);
    if (!read.is_contiguous() || !is_same_layout(read.reshaped(new_state.shape), new_state) ||
        wire::extent(read) != written.extent())
      return;
    fusion.set(Recurrence::kNewState, to.is_contiguous() ? to.reshaped(new_state.shape) : to, readers[0]);
    fusion.node.operands[Recurrence::kOut].value = new_state.value;
  }

  std::optional<Fusion> delta_net(NodeId id, uint32_t extras) const {
    Fusion fusion{graph_.nodes[id], {id}};
    fusion.users.fill(id);
    if ((extras & kGather) != 0) gather_state(fusion);
    if ((extras & kWriteBack) != 0) write_back(fusion);
    if ((extras & kBefore) != 0) {
      auto params = fusion.node.params.as<DeltaNet>();
      params.norm = take_norm(fusion, DeltaNet::kQuery);
      if (params.norm.scale == 0 || take_norm(fusion, DeltaNet::kKey) != params.norm) return std::nullopt;
      fusion.node.params = wire::Params::of(params);
    }
    return fusion;
  }

  // Takes in the copies of the last columns of a convolution's input, one for each snapshot. False unless
  // they and the convolution are all that reads it.
  bool take_snapshots(Fusion& fusion, NodeId conv, uint32_t history) const {
    const Operand& joined = operand_of(conv, wire::ShortConv::kInput);
    const uint32_t tokens = joined.shape[0] - history;
    std::vector<NodeId> copies = graph_.values[joined.value].consumers;
    std::erase(copies, conv);
    if (copies.empty() || !std::ranges::all_of(copies, [&](NodeId id) { return is(id, Op::kCopy); }))
      return false;
    std::ranges::sort(copies, {}, [&](NodeId id) { return operand_of(id, OneInput::kOut).offset; });
    const Operand& newest = operand_of(copies[0], OneInput::kOut);
    Operand new_state = newest.reshaped(
        {history * joined.shape[1], joined.shape[2], static_cast<uint32_t>(copies.size()), 1});
    if (copies.size() > 1) new_state.stride[2] = operand_of(copies[1], OneInput::kOut).offset - newest.offset;
    if (new_state.stride[2] < wire::extent(newest)) return false;
    for (uint32_t back = 0; back < copies.size(); ++back) {
      const Operand& from = operand_of(copies[back], OneInput::kInput);
      const Operand& to = operand_of(copies[back], OneInput::kOut);
      if (from.value != joined.value ||
          !is_same_layout(from, joined.sliced(0, tokens - std::min(tokens, back), history)) ||
          to.type != Type::kF32 || !to.is_contiguous() ||
          to.offset != newest.offset + back * new_state.stride[2]) {
        return false;
      }
    }
    // Each copy must update the value that the one before it left.
    std::ranges::sort(copies);
    for (size_t i = 0; i < copies.size(); ++i) {
      const ValueId result = operand_of(copies[i], OneInput::kOut).value;
      if (i != 0 && (graph_.values[result].base != new_state.value || !is_private(new_state.value)))
        return false;
      new_state.value = result;
      fusion.set(Recurrence::kNewState, new_state, copies[i]);
    }
    return true;
  }

  std::optional<Fusion> convolution(NodeId id, uint32_t extras) const {
    const Operand& joined = operand_of(id, wire::ShortConv::kInput);
    const Operand& taps = operand_of(id, wire::ShortConv::kTaps);
    const Value& value = graph_.values[joined.value];
    const uint32_t history = taps.shape[0] - 1;
    if ((extras & kWriteBack) == 0 || value.observed || value.base == kNone || !is_private(value.base) ||
        !graph_.is_whole(joined))
      return std::nullopt;
    const NodeId state_copy = graph_.values[value.base].producer;
    const NodeId token_copy = value.producer;
    if (!is(state_copy, Op::kCopy) || !is(token_copy, Op::kCopy)) return std::nullopt;
    const Operand& state = operand_of(state_copy, OneInput::kInput);
    Operand input = operand_of(token_copy, OneInput::kInput);
    const Operand token_columns = joined.sliced(0, history, joined.shape[0] - history);
    if (!is_same_layout(operand_of(state_copy, OneInput::kOut), joined.sliced(0, 0, history)) ||
        !state.is_contiguous() || !is_same_layout(operand_of(token_copy, OneInput::kOut), token_columns) ||
        input.shape != token_columns.shape) {
      return std::nullopt;
    }
    std::swap(input.shape[0], input.shape[1]);
    std::swap(input.stride[0], input.stride[1]);

    Fusion fusion{{.op = Op::kCausalConv, .result_name = graph_.nodes[id].result_name}};
    fusion.set(Recurrence::kOut, operand_of(id, wire::ShortConv::kOut), id);
    fusion.set(CausalConv::kTaps, taps, id);
    fusion.set(Recurrence::kState, state.reshaped({history * joined.shape[1], joined.shape[2], 1, 1}),
               state_copy);
    fusion.set(CausalConv::kInput, input, token_copy);
    if (!take_snapshots(fusion, id, history)) return std::nullopt;
    if ((extras & kGather) != 0) gather_state(fusion);
    if ((extras & kBefore) != 0) take_product(fusion);
    if ((extras & kAfter) != 0) take_silu(fusion);
    return fusion;
  }

  void take_product(Fusion& fusion) const {
    const Operand input = fusion.node.operands[CausalConv::kInput];
    const NodeId id = sole_producer(input);
    if (!is(id, Op::kBinary) ||
        graph_.nodes[id].params.as<wire::Binary>().kind != wire::Binary::Kind::kMultiply)
      return;
    fusion.set(CausalConv::kInput, operand_of(id, wire::Binary::kLeft), id);
    fusion.set(CausalConv::kFactors, operand_of(id, wire::Binary::kRight), id);
  }

  void take_silu(Fusion& fusion) const {
    const Operand out = fusion.node.operands[Recurrence::kOut];
    if (!is_private(out.value)) return;
    const NodeId id = graph_.values[out.value].consumers[0];
    if (!is(id, Op::kUnary) ||
        sole_producer(operand_of(id, wire::Unary::kInput)) != fusion.users[Recurrence::kOut])
      return;
    const auto unary = graph_.nodes[id].params.as<wire::Unary>();
    if (unary.kind != wire::Unary::Kind::kSilu || unary.a != 1) return;
    fusion.set(Recurrence::kOut, operand_of(id, wire::Unary::kOut), id);
    fusion.node.params = wire::Params::of(CausalConv{.applies_silu = 1});
  }

  // Whether the op is right although this output overlaps its operand in slot `other`.
  static bool tolerates_overlap(const device::Operands& operands, uint32_t out, uint32_t other) {
    const View& written = operands[out];
    const View& read = operands[other];
    if (out == Recurrence::kOut)
      return other == Recurrence::kFirstInput && written.offset == read.offset &&
             written.stride == read.stride;
    const uint32_t row = read.bytes_per_row();
    const auto steps_by_rows = [&](const View& view, size_t axis) {
      return view.shape[axis] == 1 || view.stride[axis] % row == 0;
    };
    return other == Recurrence::kState && written.offset % row == read.offset % row &&
           steps_by_rows(read, 1) && steps_by_rows(written, 1) && steps_by_rows(written, 2);
  }

  // Each operand's use moves from its member to `position`. No other node on the way may write it, or read an
  // output.
  bool can_run_at(const Fusion& fusion, NodeId position) const {
    const NodeOperands operands = graph_.resolve(fusion.node);
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      if (!operands[slot]) continue;
      const bool is_output = slot < fusion.node.output_slots();
      for (uint32_t other = slot + 1; is_output && other < wire::kSlots; ++other) {
        if (operands[slot].overlaps(operands[other]) && !tolerates_overlap(operands, slot, other))
          return false;
      }
      for (NodeId id = std::min(position, fusion.users[slot]); id < std::max(position, fusion.users[slot]);
           ++id) {
        const Node& passed = graph_.nodes[id];
        for (uint32_t other = 0;
             !fusion.has(id) && other < (is_output ? wire::kSlots : passed.output_slots()); ++other) {
          if (operands[slot].overlaps(graph_.resolve(passed.operands[other]))) return false;
        }
      }
    }
    return true;
  }

  // The members keep their indices, without operands, until the end of the pass.
  void replace(Fusion fusion, NodeId position) {
    std::ranges::sort(fusion.members);
    Node& node = fusion.node;
    node.source_ops.clear();
    std::string last;
    for (const NodeId id : fusion.members) {
      if (graph_.nodes[id].source_ops != last)
        node.source_ops += (last.empty() ? "" : "+") + graph_.nodes[id].source_ops;
      last = graph_.nodes[id].source_ops;
      graph_.nodes[id].operands = {};
    }
    const auto is_fused_away = [&](ValueId id) {
      return id != kNone && fusion.has(graph_.values[id].producer) &&
             id != node.operands[Recurrence::kOut].value;
    };
    for (const Operand& output : std::span(node.operands).first(node.output_slots())) {
      Value& value = graph_.values[output.value];
      while (is_fused_away(value.base)) value.base = graph_.values[value.base].base;
    }
    // ggml's result of a delta net has room for a state that now goes elsewhere.
    if (node.op == Op::kDeltaNet && fusion.users[Recurrence::kNewState] != fusion.users[Recurrence::kOut]) {
      Value& result = graph_.values[node.operands[Recurrence::kOut].value];
      result.storage.shape = node.operands[Recurrence::kOut].shape;
      result.storage.set_contiguous_strides();
    }
    graph_.nodes[position] = std::move(node);
    graph_.link();
  }

  Graph& graph_;
  const device::Target& target_;
};

}  // namespace

Status fuse_recurrences(Graph& graph, const device::Target& target) {
  // Backwards, so that a delta net's temporaries are gone by the time that they would stand in its
  // convolution's way.
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- != 0;) Fuser(graph, target).fuse(id);
  graph.remove_emptied_nodes();
  return {};
}

}  // namespace hexatile::compiler
