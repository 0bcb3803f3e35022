#include "device/executor.h"

namespace hexatile::device {
namespace {

#define HEXATILE_OP_ADDRESS(name) &k##name##Op,
constexpr std::array kOps = {HEXATILE_OPS(HEXATILE_OP_ADDRESS)};

// Starts the prefetch of the next command that has one. Returns that command, or the end.
uint32_t start_prefetch(Context& context, const wire::Program& program, std::span<const wire::Memory> buffers,
                        Interval commands) {
  for (uint32_t index = commands.begin; index < commands.end; ++index) {
    const wire::Command& command = program.commands[index];
    const OpRules& rules = rules_of(command.op);
    if (rules.prefetch == nullptr) continue;
    rules.prefetch(context, operands_of(command, program.tensors, buffers));
    return index;
  }
  return commands.end;
}

void drain_dma(Context& context) {
  context.parallel([](Worker& worker) {
    worker.dma.drain();
    worker.dma.reset();
    worker.prefetch.count = 0;
  });
}

}  // namespace

const OpRules& rules_of(wire::Op op) { return *kOps[static_cast<uint32_t>(op)]; }

Operands operands_of(const wire::Command& command, std::span<const wire::Tensor> tensors,
                     std::span<const wire::Memory> buffers) {
  Operands operands{.params = command.params,
                    .epilogue = command.epilogue,
                    .kernel = command.kernel,
                    .tuning = command.tuning};
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    if (command.tensors[slot] == wire::kAbsent) continue;
    const wire::Tensor& tensor = tensors[command.tensors[slot]];
    operands.views[slot] = {tensor, buffers.empty() ? nullptr : buffers[tensor.buffer].data + tensor.offset};
  }
  return operands;
}

wire::Outcome validate(wire::Op op, const Operands& operands, const Target& target) {
  const OpRules& rules = rules_of(op);
  const char* reason = rules.check(operands);
  for (uint32_t slot = 0; reason == nullptr && slot < rules.outputs; ++slot) {
    if (operands[slot].flags != 0) reason = "an output is marked as tiled or constant";
  }
  if (operands.epilogue.has_glu() && op != wire::Op::kMatmul) reason = "this op takes no epilogue";
  if (operands.kernel == wire::Kernel::kHmx && (rules.footprint == nullptr || target.hmx == 0))
    reason = "there is no HMX kernel for this op and target";
  if (reason != nullptr) return wire::Outcome::failure(wire::Error::kUnsupported, wire::kAbsent, reason);
  if (rules.footprint == nullptr) return {};
  if (!rules.footprint(operands, target).fits(target)) {
    return wire::Outcome::failure(wire::Error::kNoRoom, wire::kAbsent, "it does not fit the scratchpad");
  }
  return {};
}

wire::Outcome validate(const wire::Program& program, const Target& target) {
  for (uint32_t index = 0; index < program.commands.size(); ++index) {
    const wire::Command& command = program.commands[index];
    wire::Outcome outcome = validate(command.op, operands_of(command, program.tensors), target);
    outcome.command = index;
    if (!outcome.ok()) return outcome;
  }
  return {};
}

wire::Outcome execute(Context& context, const wire::Program& program, std::span<const wire::Memory> buffers,
                      Interval commands, const Observer& observer) {
  const bool npu = context.target().is_npu();
  wire::Outcome outcome;
  uint32_t prefetch_from = commands.begin;
  for (uint32_t index = commands.begin; index < commands.end && outcome.ok(); ++index) {
    if (observer.before != nullptr) observer.before(observer.argument, index);
    const wire::Command& command = program.commands[index];
    const OpRules& rules = rules_of(command.op);
    if (npu && index >= prefetch_from && rules.prefetch == nullptr) {
      prefetch_from = start_prefetch(context, program, buffers, {index + 1, commands.end}) + 1;
    }

    const Operands operands = operands_of(command, program.tensors, buffers);
    rules.run(context, operands);
    for (uint32_t slot = 0; npu && !rules.tracks_writes && slot < rules.outputs; ++slot) {
      if (operands[slot]) context.cache().wrote(operands[slot].data, operands[slot].extent());
    }

    ++context.counters().commands;
    context.report_progress();
    outcome = context.take_failure(index);
    if (observer.after != nullptr) observer.after(observer.argument, index);
  }
  if (npu) drain_dma(context);
  return outcome;
}

}  // namespace hexatile::device
