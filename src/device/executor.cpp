#include "device/executor.h"

namespace hexatile::device {
namespace {

#define HEXATILE_OP_ADDRESS(name) &k##name##Op,
constexpr std::array kOps = {HEXATILE_OPS(HEXATILE_OP_ADDRESS)};

const char* check_op(wire::Op op, const Operands& operands, const Target& target) {
  const OpRules& rules = rules_of(op);
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    const View& view = operands[slot];
    if (slot < rules.outputs && view.flags != 0) return "an output is marked as tiled or constant";
    if (view && view.buffer == wire::kVtcmBuffer &&
        uint64_t{view.offset} + view.extent() > target.value_bytes)
      return "a tensor overruns the values in VTCM";
  }
  if (operands.epilogue.has_glu() && op != wire::Op::kMatmul) return "this op takes no epilogue";
  return rules.check(operands);
}

// The chains themselves are checked with the command's footprint.
const char* check_steps(wire::Op op, const Operands& operands, const Target& target) {
  const bool is_hmx_matmul = op == wire::Op::kMatmul && operands.kernel != wire::Kernel::kVector;
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    const bool is_chained = is_hmx_matmul && (slot < wire::Matmul::kWeights || slot == wire::Matmul::kInput);
    if (operands[slot] && operands[slot].buffer == wire::kFusedBuffer && !is_chained)
      return "an operand has no memory";
  }
  for (uint32_t chain = 0; chain < wire::kChains; ++chain) {
    for (const Step& step : operands.chain(chain)) {
      if (!target.is_npu() || !(is_hmx_matmul || (op == wire::Op::kChain && chain == 0)))
        return "this command takes no steps";
      if (const char* reason = check_op(step.op, step.operands, target)) return reason;
    }
  }
  return nullptr;
}

void track_accesses(CacheTracker& cache, const OpRules& rules, const Operands& operands) {
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    const View& view = operands[slot];
    if (!view || !view.in_dram()) continue;
    if (slot < rules.outputs && !rules.tracks_writes) cache.wrote(view.data, view.extent());
    if (slot >= rules.outputs && !rules.tracks_reads) cache.read(view.data, view.extent());
  }
}

}  // namespace

const OpRules& rules_of(wire::Op op) { return *kOps[static_cast<uint32_t>(op)]; }

void resolve(const wire::Command& command, std::span<const wire::Tensor> tensors, const Addresses& memory,
             Operands& operands) {
  operands.params = command.params;
  operands.epilogue = command.epilogue;
  operands.kernel = command.kernel;
  operands.tuning = command.tuning;
  operands.steps = nullptr;
  operands.chain_steps = {};
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    View& view = operands.views[slot] = {};
    if (command.tensors[slot] == wire::kAbsent) continue;
    static_cast<wire::Tensor&>(view) = tensors[command.tensors[slot]];
    if (memory.buffers.empty() || view.buffer == wire::kFusedBuffer) continue;
    std::byte* base = view.in_dram() ? memory.buffers[view.buffer].data : memory.values;
    view.data = base + view.offset;
  }
}

Operands operands_of(const wire::Command& command, std::span<const wire::Tensor> tensors) {
  Operands operands;
  resolve(command, tensors, {}, operands);
  return operands;
}

FusedOperands::FusedOperands(const wire::Program& program, const wire::Command& command,
                             const Addresses& memory) {
  resolve(command, program.tensors, memory, *this);
  Step* next = steps_.data();
  steps = next;
  chain_steps = command.chain_steps;
  for (const wire::Command& step : program.steps_of(command)) {
    new (next) Step;
    next->op = step.op;
    resolve(step, program.tensors, memory, next++->operands);
  }
}

wire::Outcome validate(wire::Op op, const Operands& operands, const Target& target) {
  const OpRules& rules = rules_of(op);
  const char* reason = check_op(op, operands, target);
  if (reason == nullptr) reason = check_steps(op, operands, target);
  if ((operands.kernel == wire::Kernel::kHmx && (rules.footprint == nullptr || target.hmx == 0)) ||
      (operands.kernel == wire::Kernel::kIntegerHmx &&
       (op != wire::Op::kMatmul || target.integer_hmx == 0))) {
    reason = "there is no HMX kernel for this op and target";
  }
  if (reason != nullptr) return wire::Outcome::failure(wire::Error::kUnsupported, wire::kAbsent, reason);
  if (target.op_scratch_offset() > target.scratch_bytes ||
      (rules.footprint != nullptr && !rules.footprint(operands, target).fits(target)))
    return wire::Outcome::failure(wire::Error::kNoRoom, wire::kAbsent, "it does not fit the scratchpad");
  return {};
}

wire::Outcome validate(const wire::Program& program, const Target& engine_target) {
  Target target = engine_target;
  target.stream_bytes = program.stream_bytes;
  for (uint32_t index = 0; index < program.commands.size(); ++index) {
    const wire::Command& command = program.commands[index];
    target.value_bytes = command.value_bytes;
    if (const uint32_t sizes = target.stream_bytes | target.value_bytes;
        target.is_npu() ? sizes % kScratchAlignment != 0 : sizes != 0)
      return wire::Outcome::failure(wire::Error::kMalformed, index, "VTCM is divided wrongly");
    wire::Outcome outcome = validate(command.op, FusedOperands(program, command), target);
    outcome.command = index;
    if (!outcome.ok()) return outcome;
  }
  return {};
}

wire::Outcome execute(Context& context, const wire::Program& program, std::span<const wire::Memory> buffers,
                      Interval commands, const Observer& observer) {
  const bool npu = context.target().is_npu();
  wire::Outcome outcome;
  // The commands, steps and tensors lie in this order, and the last graph's results may have evicted them.
  if (npu)
    platform::prefetch(program.commands.data(), program.commands.size_bytes() + program.steps.size_bytes() +
                                                    program.tensors.size_bytes());
  context.begin_run(program, buffers, commands);
  for (uint32_t index = commands.begin; index < commands.end && outcome.ok(); ++index) {
    if (observer.before != nullptr) observer.before(observer.argument, index);
    context.begin_command(index);
    const OpRules& rules = rules_of(program.commands[index].op);
    const FusedOperands operands(program, program.commands[index], context.run().memory);
    rules.run(context, operands);
    if (npu) track_accesses(context.cache(), rules, operands);

    ++context.counters().commands;
    context.report_progress();
    outcome = context.take_failure(index);
    if (observer.after != nullptr) observer.after(observer.argument, index);
  }
  if (npu) {
    context.parallel([](Worker& worker) {
      worker.dma.drain();
      worker.dma.reset();
    });
  }
  context.begin_run({}, {}, {});
  return outcome;
}

}  // namespace hexatile::device
