// Finds how early DMA may start on each command's stream.
#include "compiler/executable.h"
#include "device/executor.h"

namespace hexatile::compiler {

void schedule_streams(Executable& executable) {
  std::vector<device::View> writes;
  const wire::Program program = executable.program();
  for (uint32_t index = 0; index < executable.commands.size(); ++index) {
    wire::Command& command = executable.commands[index];
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      if ((device::rules_of(command.op).streamed_slots >> slot & 1) == 0 ||
          command.tensors[slot] == wire::kAbsent)
        continue;
      const device::View view{executable.tensors[command.tensors[slot]]};
      // Experts are sorted by the command itself.
      if (command.op == wire::Op::kMatmul && slot == wire::Matmul::kExpertIds)
        command.stream_after = index + 1;
      // What DMA reads must be flushed by the command first.
      const auto overlaps = [&](const device::View& written) { return written.overlaps(view); };
      if ((view.flags & wire::kConstant) == 0 && std::ranges::any_of(writes, overlaps))
        command.stream_after = index + 1;
    }
    program.for_each_tensor(command,
                            [&](const wire::Tensor& tensor, const wire::Command& user, uint32_t slot) {
                              if (slot < device::rules_of(user.op).outputs) writes.push_back({tensor});
                            });
  }
}

}  // namespace hexatile::compiler
