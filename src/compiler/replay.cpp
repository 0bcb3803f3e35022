#include "runtime/replay.h"

#include <algorithm>

#include "device/executor.h"
#include "compiler/range_set.h"

namespace hexatile::runtime {
namespace {

struct History {
  RangeSet defined;      // wholly written by the graph, so what was there before no longer matters
  RangeSet inputs;       // read while they still held what was there before
  RangeSet overwritten;  // inputs that were then written
};

Interval range_of(const device::View& view) { return {view.offset, view.offset + view.extent()}; }

// Whether a command writes every byte of an output's extent. A cache write does not; but made again it
// stores the same rows, so it harms only what was read before it.
bool fills(const wire::Command& command, const device::View& out) {
  const bool indexed =
      command.op == wire::Op::kSetRows ||
      (command.op == wire::Op::kRope && command.tensors[wire::Rope::kCacheRows] != wire::kAbsent);
  return !indexed && uint64_t{out.rows()} * out.bytes_per_row() == out.extent();
}

}  // namespace

void find_replay_hazards(Plan& plan) {
  std::vector<History> histories(plan.buffers.size());
  for (uint32_t index = 0; index < plan.commands.size(); ++index) {
    const wire::Command& command = plan.commands[index];
    const device::Operands operands = device::operands_of(command, plan.tensors);
    const uint32_t outputs = device::rules_of(command.op).outputs;
    for (uint32_t slot = outputs; slot < wire::kSlots; ++slot) {
      const device::View& view = operands[slot];
      if (!view || (view.flags & wire::kConstant) != 0) continue;
      histories[view.buffer].inputs.insert_all_but(range_of(view), histories[view.buffer].defined);
    }
    for (uint32_t slot = 0; slot < outputs; ++slot) {
      const device::View& view = operands[slot];
      if (!view) continue;
      History& history = histories[view.buffer];
      for (const Interval& lost : history.inputs.within(range_of(view))) {
        if (plan.lasting[view.buffer]) {
          plan.first_irreversible = std::min(plan.first_irreversible, index);
        } else {
          history.overwritten.insert(lost);
        }
      }
      if (fills(command, view)) history.defined.insert(range_of(view));
    }
  }
  for (uint32_t buffer = 0; buffer < histories.size(); ++buffer) {
    for (const Interval& range : histories[buffer].overwritten.all()) {
      plan.overwritten_inputs.push_back({buffer, range.begin, range.size()});
    }
  }
}

}  // namespace hexatile::runtime
