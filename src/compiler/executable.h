#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "compiler/graph.h"

namespace hexatile::compiler {

// The compiler's result: commands for one target, over buffers that are known only by index.
struct Executable {
  struct Range {
    uint32_t buffer;
    uint32_t offset;
    uint32_t bytes;
  };

  device::Target target;
  std::vector<BufferInfo> buffer_info;
  std::vector<wire::Command> commands;
  std::vector<wire::Tensor> tensors;
  std::vector<std::string> labels;  // for each command: ggml's ops and the name of its result

  // Temporaries that the graph reads and later overwrites. Save them before a run that may have to be
  // repeated.
  std::vector<Range> overwritten_inputs;
  // The first command that overwrites persistent data that the graph has read, such as a recurrent state, or
  // wire::kAbsent. Once that command may have started, the run cannot be repeated.
  uint32_t first_irreversible = wire::kAbsent;

  // Building it: check and append each command, then finish.
  wire::Outcome check_limits(const device::Operands& operands) const;
  void append(wire::Op op, const device::Operands& operands, std::string label);
  void finish();

  // Selects every command's kernel again, for another target.
  Status retarget(const device::Target& new_target);

  // Visits the tensors in a command's first `slots` slots.
  template <class Visit>
  void for_each_tensor(uint32_t command, Visit visit, uint32_t slots = wire::kSlots) const {
    for (const uint32_t tensor : std::span(commands[command].tensors).first(slots)) {
      if (tensor != wire::kAbsent) visit(tensors[tensor]);
    }
  }

  wire::Program program() const { return {commands, tensors}; }
  std::vector<std::byte> serialise() const;
  // The outcome as a status whose message names the command that failed.
  Status status_of(const wire::Outcome& outcome) const;
};

// Fills in overwritten_inputs and first_irreversible. Executable::finish() calls it.
void find_replay_hazards(Executable& executable);

}  // namespace hexatile::compiler
