// Finds how early DMA may start on each command's stream.
#include "compiler/executable.h"
#include "device/executor.h"

namespace hexatile::compiler {

void schedule_streams(Executable& executable) {
  struct Write {
    device::View view;
    uint32_t command;
  };
  std::vector<Write> writes;
  const wire::Program program = executable.program();
  for (uint32_t index = 0; index < executable.commands.size(); ++index) {
    wire::Command& command = executable.commands[index];
    const bool is_attention = command.op == wire::Op::kAttention;
    const bool knows_new_cells = is_attention && command.tensors[wire::Attention::kKeyCells] != wire::kAbsent;
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      if ((device::rules_of(command.op).streamed_slots >> slot & 1) == 0 || command.tensors[slot] == wire::kAbsent) continue;
      const device::View view{executable.tensors[command.tensors[slot]]};
      const bool is_cache = is_attention && (slot == wire::Attention::kKeys || slot == wire::Attention::kValues);
      // Experts are sorted by the command itself.
      if (command.op == wire::Op::kMatmul && slot == wire::Matmul::kExpertIds) command.stream_after = index + 1;
      if ((view.flags & wire::kConstant) != 0 || (is_cache && knows_new_cells)) continue;
      const auto last = std::find_if(writes.rbegin(), writes.rend(), [&](const Write& write) { return write.view.overlaps(view); });
      if (last == writes.rend()) continue;
      // Attention's cursor reads its other operands itself. What DMA reads must be flushed by the command first.
      command.stream_after = std::max(command.stream_after, is_attention && !is_cache ? last->command + 1 : index + 1);
    }
    program.for_each_tensor(command, [&](const wire::Tensor& tensor, const wire::Command& user, uint32_t slot) {
      if (slot < device::rules_of(user.op).outputs) writes.push_back({{tensor}, index});
    });
  }
}

}  // namespace hexatile::compiler
