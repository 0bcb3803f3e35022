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
    if (!view) continue;
    if (view.buffer >= buffer_info.size()) return malformed("no such buffer");
    if (const char* reason = wire::check_tensor(view, buffer_info[view.buffer].bytes))
      return malformed(reason);
  }
  return {};
}

void Executable::append(wire::Op op, const device::Operands& operands, std::string label) {
  wire::Command command{.op = op,
                        .kernel = operands.kernel,
                        .params = operands.params,
                        .epilogue = operands.epilogue,
                        .tuning = operands.tuning};
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    command.tensors[slot] = operands[slot] ? static_cast<uint32_t>(tensors.size()) : wire::kAbsent;
    if (operands[slot]) tensors.push_back(operands[slot]);
  }
  commands.push_back(command);
  labels.push_back(std::move(label));
}

void Executable::finish() {
  std::vector<bool> written(buffer_info.size());
  for (uint32_t command = 0; command < commands.size(); ++command) {
    const auto mark = [&](const wire::Tensor& output) { written[output.buffer] = true; };
    for_each_tensor(command, mark, device::rules_of(commands[command].op).outputs);
  }
  for (wire::Tensor& tensor : tensors) {
    if (!written[tensor.buffer]) tensor.flags |= wire::kConstant;
  }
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
                            .tensor_count = static_cast<uint32_t>(tensors.size())};
  std::vector<std::byte> bytes;
  for (const auto part : {std::span<const std::byte>(std::as_bytes(std::span(&header, 1))),
                          std::as_bytes(std::span(commands)), std::as_bytes(std::span(tensors))}) {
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
