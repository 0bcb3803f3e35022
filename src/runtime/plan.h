#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "device/op.h"
#include "runtime/buffer.h"

namespace hexatile::runtime {

// A graph lowered for one target. It never changes once built.
struct Plan {
  struct Range {
    uint32_t buffer;  // index into `buffers`
    uint32_t offset;
    uint32_t bytes;
  };

  uint64_t id = 0;  // unique in this process
  device::Target target;
  std::vector<wire::Command> commands;
  std::vector<wire::Tensor> tensors;
  std::vector<Buffer*> buffers;
  std::vector<bool> lasting;        // for each buffer: whether it outlives the graph
  std::vector<std::string> labels;  // for each command: ggml's ops and the name of its result

  // What the graph reads and later overwrites. Save these before a run that may have to be repeated.
  std::vector<Range> overwritten_inputs;
  // The first command that overwrites lasting state that the graph has read (recurrent state, a cache
  // shift), or wire::kAbsent. Once it may have started, the run cannot be repeated.
  uint32_t first_irreversible = wire::kAbsent;

  // Visits the tensors in a command's first `slots` slots.
  template <class Visit>
  void for_each_tensor(uint32_t command, Visit visit, uint32_t slots = wire::kSlots) const {
    for (const uint32_t tensor : std::span(commands[command].tensors).first(slots)) {
      if (tensor != wire::kAbsent) visit(tensors[tensor]);
    }
  }

  wire::Program program() const { return {commands, tensors}; }
  std::vector<std::byte> serialise() const;
  std::vector<wire::Memory> host_memory() const;
  // An error that names the op.
  Status status_of(const wire::Outcome& outcome) const;
};

// A contiguous matrix, tiled if it is quantised. For plans that are made by hand.
device::View plain_matrix(uint16_t buffer, uint32_t offset, Type type, uint32_t width, uint32_t rows);

// Fills in a command's tuning for a target, and checks the result.
wire::Outcome tune(wire::Op op, device::Operands& operands, const device::Target& target);

// Builds a plan from commands, tuning and checking each. It knows nothing of ggml.
class PlanBuilder {
 public:
  explicit PlanBuilder(const device::Target& target);

  // The index to put in a tensor's `buffer`. A lasting buffer outlives the graph: weights, caches, state.
  uint16_t add_buffer(Buffer* buffer, bool lasting = false);
  // Tunes and checks the command; the addresses in `operands` are ignored. On failure nothing is added.
  wire::Outcome add(wire::Op op, device::Operands operands, std::string label);
  Plan finish() &&;

 private:
  Plan plan_;
};

// The same commands, tuned for another target.
Result<Plan> retarget(const Plan& plan, const device::Target& target);

}  // namespace hexatile::runtime
