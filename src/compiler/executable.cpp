#include "compiler/executable.h"

#include <cstring>

#include "compiler/kernels.h"
#include "device/executor.h"

namespace hexatile::compiler {

wire::Outcome Executable::check_limits(const device::Operands& operands) const {
  const auto malformed = [](const char* reason) {
    return wire::Outcome::failure(wire::Error::kMalformed, wire::kAbsent, reason);
  };
  if (commands.size() == wire::kMaxCommands) return malformed("the graph has more than 65536 commands");
  if (buffer_info.size() > wire::kMaxBuffers) return malformed("the graph uses more than 256 buffers");
  for (const device::View& view : operands.views) {
    if (!view || !view.in_dram()) continue;
    if (view.buffer >= buffer_info.size()) return malformed("no such buffer");
    if (const char* reason = wire::check_tensor(view, buffer_info[view.buffer].bytes))
      return malformed(reason);
  }
  if (steps.size() + wire::kChains * wire::kMaxChainSteps > wire::kMaxCommands)
    return malformed("the graph has more than 65536 steps");
  return {};
}

void Executable::append(wire::Op op, const device::Operands& operands, std::string label) {
  const auto record = [&](wire::Op own_op, const device::Operands& own) {
    wire::Command command{.op = own_op,
                          .kernel = own.kernel,
                          .params = own.params,
                          .epilogue = own.epilogue,
                          .tuning = own.tuning,
                          .first_step = static_cast<uint32_t>(steps.size()),
                          .chain_steps = own.chain_steps};
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      command.tensors[slot] = own[slot] ? static_cast<uint32_t>(tensors.size()) : wire::kAbsent;
      if (own[slot]) tensors.push_back(own[slot]);
    }
    return command;
  };
  commands.push_back(record(op, operands));
  for (const device::Step& step : std::span(operands.steps, commands.back().step_count()))
    steps.push_back(record(step.op, step.operands));
  labels.push_back(std::move(label));
}

void Executable::finish() {
  std::vector<bool> written(buffer_info.size());
  for (uint32_t command = 0; command < commands.size(); ++command)
    for_each_output(command, [&](const wire::Tensor& output) { written[output.buffer] = true; });
  for (wire::Tensor& tensor : tensors) {
    if (tensor.in_dram() && !written[tensor.buffer]) tensor.flags |= wire::kConstant;
  }
  schedule_streams(*this);
  find_replay_hazards(*this);
}

Status Executable::retarget(const device::Target& new_target) {
  target = new_target;
  for (uint32_t index = 0; index < commands.size(); ++index) {
    wire::Command& command = commands[index];
    device::Operands operands = device::operands_of(command, tensors);
    wire::Outcome outcome = select_kernel(command.op, operands, target);
    outcome.command = index;
    if (!outcome.ok()) return status_of(outcome);
    command.kernel = operands.kernel;
    command.tuning = operands.tuning;
  }
  return {};
}

std::vector<std::byte> Executable::serialise() const {
  const wire::Header header{.command_count = static_cast<uint32_t>(commands.size()),
                            .step_count = static_cast<uint32_t>(steps.size()),
                            .tensor_count = static_cast<uint32_t>(tensors.size()),
                            .stream_bytes = stream_bytes};
  std::vector<std::byte> bytes;
  for (const auto part :
       {std::span<const std::byte>(std::as_bytes(std::span(&header, 1))), std::as_bytes(std::span(commands)),
        std::as_bytes(std::span(steps)), std::as_bytes(std::span(tensors))}) {
    bytes.insert(bytes.end(), part.begin(), part.end());
  }
  return bytes;
}

Status Executable::status_of(const wire::Outcome& outcome) const {
  if (outcome.ok()) return {};
  const std::string_view reason(outcome.reason.data(), strnlen(outcome.reason.data(), outcome.reason.size()));
  if (outcome.command >= labels.size()) return Status::error("the graph failed: {}", reason);
  return Status::error("{} failed: {}", labels[outcome.command], reason);
}

}  // namespace hexatile::compiler
