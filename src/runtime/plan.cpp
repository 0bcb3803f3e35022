#include "runtime/plan.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "device/executor.h"
#include "runtime/replay.h"

namespace hexatile::runtime {
namespace {

uint64_t next_plan_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

uint32_t wire_size(const Buffer& buffer) {
  return static_cast<uint32_t>(std::min<size_t>(buffer.size(), UINT32_MAX));
}

}  // namespace

std::vector<std::byte> Plan::serialise() const {
  const wire::Header header{.command_count = static_cast<uint32_t>(commands.size()),
                            .tensor_count = static_cast<uint32_t>(tensors.size())};
  std::vector<std::byte> bytes;
  for (const auto part : {std::span<const std::byte>(std::as_bytes(std::span(&header, 1))),
                          std::as_bytes(std::span(commands)), std::as_bytes(std::span(tensors))}) {
    bytes.insert(bytes.end(), part.begin(), part.end());
  }
  return bytes;
}

std::vector<wire::Memory> Plan::host_memory() const {
  std::vector<wire::Memory> memory;
  memory.reserve(buffers.size());
  for (const Buffer* buffer : buffers) memory.push_back({buffer->data(), wire_size(*buffer)});
  return memory;
}

Status Plan::status_of(const wire::Outcome& outcome) const {
  if (outcome.ok()) return {};
  const std::string_view reason(outcome.reason.data(), strnlen(outcome.reason.data(), outcome.reason.size()));
  if (outcome.command >= labels.size()) return Status::error("the graph failed: {}", reason);
  return Status::error("{} failed: {}", labels[outcome.command], reason);
}

device::View plain_matrix(uint16_t buffer, uint32_t offset, Type type, uint32_t width, uint32_t rows) {
  const uint32_t stride = row_bytes(type, width);
  const uint8_t flags = is_quantised(type) ? wire::kTiled : 0;
  return {{offset,
           buffer,
           type,
           flags,
           {width, rows, 1, 1},
           {info(type).block_bytes, stride, stride * rows, stride * rows}},
          nullptr};
}

wire::Outcome tune(wire::Op op, device::Operands& operands, const device::Target& target) {
  const device::OpRules& rules = device::rules_of(op);
  if (rules.tune != nullptr && rules.check(operands) == nullptr)
    operands.tuning = rules.tune(operands, target);
  return device::validate(op, operands, target);
}

PlanBuilder::PlanBuilder(const device::Target& target) { plan_.target = target; }

uint16_t PlanBuilder::add_buffer(Buffer* buffer, bool lasting) {
  const auto index = static_cast<size_t>(std::ranges::find(plan_.buffers, buffer) - plan_.buffers.begin());
  if (index == plan_.buffers.size()) {
    plan_.buffers.push_back(buffer);
    plan_.lasting.push_back(lasting);
  }
  return static_cast<uint16_t>(index);
}

wire::Outcome PlanBuilder::add(wire::Op op, device::Operands operands, std::string label) {
  const auto malformed = [](const char* reason) {
    return wire::Outcome::failure(wire::Error::kMalformed, wire::kAbsent, reason);
  };
  if (plan_.commands.size() == wire::kMaxCommands) return malformed("the graph has more than 65536 commands");
  if (plan_.buffers.size() > wire::kMaxBuffers) return malformed("the graph uses more than 256 buffers");
  for (const device::View& view : operands.views) {
    if (!view) continue;
    if (view.buffer >= plan_.buffers.size()) return malformed("no such buffer");
    if (const char* reason = wire::check_tensor(view, wire_size(*plan_.buffers[view.buffer])))
      return malformed(reason);
  }
  if (const wire::Outcome outcome = tune(op, operands, plan_.target); !outcome.ok()) return outcome;

  wire::Command command{.op = op, .params = operands.params, .tuning = operands.tuning};
  for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
    command.tensors[slot] = operands[slot] ? static_cast<uint32_t>(plan_.tensors.size()) : wire::kAbsent;
    if (operands[slot]) plan_.tensors.push_back(operands[slot]);
  }
  plan_.commands.push_back(command);
  plan_.labels.push_back(std::move(label));
  return {};
}

Plan PlanBuilder::finish() && {
  std::vector<bool> written(plan_.buffers.size());
  for (const wire::Command& command : plan_.commands) {
    for (uint32_t slot = 0; slot < device::rules_of(command.op).outputs; ++slot) {
      if (command.tensors[slot] != wire::kAbsent) written[plan_.tensors[command.tensors[slot]].buffer] = true;
    }
  }
  for (wire::Tensor& tensor : plan_.tensors) {
    if (!written[tensor.buffer]) tensor.flags |= wire::kConstant;
  }
  find_replay_hazards(plan_);
  plan_.id = next_plan_id();
  return std::move(plan_);
}

Result<Plan> retarget(const Plan& plan, const device::Target& target) {
  Plan tuned = plan;
  tuned.id = next_plan_id();
  tuned.target = target;
  for (uint32_t index = 0; index < tuned.commands.size(); ++index) {
    wire::Command& command = tuned.commands[index];
    device::Operands operands = device::operands_of(command, tuned.tensors);
    wire::Outcome outcome = tune(command.op, operands, target);
    outcome.command = index;
    if (!outcome.ok()) return plan.status_of(outcome);
    command.tuning = operands.tuning;
  }
  return tuned;
}

}  // namespace hexatile::runtime
