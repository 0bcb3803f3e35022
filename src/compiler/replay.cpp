// Finds what stands in the way of running an executable again after a fault has cut it short.
#include <algorithm>

#include "compiler/executable.h"
#include "compiler/range_set.h"
#include "device/executor.h"

namespace hexatile::compiler {
namespace {

struct History {
  RangeSet defined;      // written by the graph, so their earlier contents no longer matter
  RangeSet inputs;       // read before the graph wrote them
  RangeSet overwritten;  // inputs that were then written
};

Interval range_of(const device::View& view) { return {view.offset, view.offset + view.extent()}; }

// Whether a command writes every byte of an output's extent. A write to the KV cache does not. Repeating it
// stores the same rows, so it is a hazard only if the cache was read before it.
bool fills(const wire::Command& command, const device::View& out) {
  const bool indexed =
      command.op == wire::Op::kSetRows ||
      (command.op == wire::Op::kRope && command.tensors[wire::Rope::kCacheRows] != wire::kAbsent);
  return !indexed && uint64_t{out.rows()} * out.bytes_per_row() == out.extent();
}

}  // namespace

void find_replay_hazards(Executable& executable) {
  std::vector<History> histories(executable.buffer_info.size());
  const auto add = [&](uint32_t index, const wire::Command& command) {
    const device::Operands operands = device::operands_of(command, executable.tensors);
    const uint32_t outputs = device::rules_of(command.op).outputs;
    for (uint32_t slot = outputs; slot < wire::kSlots; ++slot) {
      const device::View& view = operands[slot];
      if (!view || !view.in_dram() || (view.flags & wire::kConstant) != 0) continue;
      histories[view.buffer].inputs.insert_all_but(range_of(view), histories[view.buffer].defined);
    }
    for (uint32_t slot = 0; slot < outputs; ++slot) {
      const device::View& view = operands[slot];
      if (!view || !view.in_dram()) continue;
      History& history = histories[view.buffer];
      for (const Interval& lost : history.inputs.within(range_of(view))) {
        if (executable.buffer_info[view.buffer].persistent) {
          executable.first_irreversible = std::min(executable.first_irreversible, index);
        } else {
          history.overwritten.insert(lost);
        }
      }
      if (fills(command, view)) history.defined.insert(range_of(view));
    }
  };
  for (uint32_t index = 0; index < executable.commands.size(); ++index) {
    const wire::Command& command = executable.commands[index];
    const auto steps = executable.program().steps_of(command);
    for (const wire::Command& step : steps.first(command.chain_steps[0])) add(index, step);
    add(index, command);
    for (const wire::Command& step : steps.subspan(command.chain_steps[0])) add(index, step);
  }
  for (uint32_t buffer = 0; buffer < histories.size(); ++buffer) {
    for (const Interval& range : histories[buffer].overwritten.all()) {
      executable.overwritten_inputs.push_back({buffer, range.begin, range.size()});
    }
  }
}

}  // namespace hexatile::compiler
