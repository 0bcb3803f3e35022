#include "wire/program.h"

#include <algorithm>

#include "base/sizes.h"

namespace hexatile::wire {
namespace {

// This limit lets ops count rows and values in 32 bits, even where a stride of 0 repeats them.
constexpr uint64_t kMaxValues = uint64_t{1} << 32;

uint32_t alignment_of(Type type) {
  if (!is_quantised(type)) return info(type).block_bytes;
  return info(type).block_bytes % 2 == 0 ? 2 : 1;
}

}  // namespace

Outcome Outcome::failure(Error error, uint32_t command, const char* reason) {
  Outcome outcome{.error = error, .command = command};
  for (size_t i = 0; i + 1 < outcome.reason.size() && reason[i] != '\0'; ++i) outcome.reason[i] = reason[i];
  return outcome;
}

bool Tensor::is_contiguous() const {
  uint64_t bytes = bytes_per_row();
  for (uint32_t axis = 1; axis < 4; bytes *= shape[axis++]) {
    if (shape[axis] != 1 && stride[axis] != bytes) return false;
  }
  return has_dense_rows();
}

void Tensor::set_contiguous_strides() {
  const uint32_t row = bytes_per_row();
  stride = {info(type).block_bytes, row, row * shape[1], row * shape[1] * shape[2]};
}

uint64_t extent(const Tensor& tensor) {
  const TypeInfo& type = info(tensor.type);
  const uint32_t blocks = tensor.shape[0] >> std::countr_zero(type.block_values);
  uint64_t bytes = type.block_bytes + uint64_t{blocks - 1} * tensor.stride[0];
  for (size_t axis = 1; axis < 4; ++axis) {
    bytes = saturating_add(bytes, uint64_t{tensor.shape[axis] - 1} * tensor.stride[axis]);
  }
  return bytes;
}

const char* check_tensor(const Tensor& tensor, uint32_t buffer_bytes) {
  if (static_cast<size_t>(tensor.type) >= kTypes.size()) return "unknown element type";
  if ((tensor.flags & ~(kTiled | kConstant)) != 0) return "unknown tensor flag";
  uint64_t values = 1;
  uint32_t address_bits = tensor.offset;
  for (size_t axis = 0; axis < 4; ++axis) {
    values = saturating_mul(values, tensor.shape[axis]);
    address_bits |= tensor.stride[axis];
  }
  if (values == 0) return "empty tensor";
  if (values >= kMaxValues) return "a tensor has 2^32 values or more";
  if (tensor.shape[0] % info(tensor.type).block_values != 0) return "a row is not whole blocks";
  if (uint64_t{tensor.shape[0]} / info(tensor.type).block_values * info(tensor.type).block_bytes > kGiB) {
    return "a row is over 1 GiB";
  }
  if (address_bits % alignment_of(tensor.type) != 0) return "misaligned tensor";
  if (saturating_add(tensor.offset, extent(tensor)) > buffer_bytes) return "a tensor overruns its buffer";
  return nullptr;
}

Outcome parse(std::span<const std::byte> bytes, std::span<const Memory> buffers, Program& program) {
  const auto malformed = [](const char* reason, uint32_t command = kAbsent) {
    return Outcome::failure(Error::kMalformed, command, reason);
  };
  if (bytes.size() < sizeof(Header)) return malformed("the program is shorter than its header");
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(Header) != 0)
    return malformed("misaligned program");
  const auto& header = *reinterpret_cast<const Header*>(bytes.data());
  if (header.magic != kMagic) return malformed("not a Hexatile program");
  if (header.version != kVersion)
    return malformed("the plugin and the DSP library are of different releases");
  if (header.command_count > kMaxCommands || header.step_count > kMaxCommands)
    return malformed("more than 65536 commands");
  if (buffers.size() > kMaxBuffers) return malformed("more than 256 buffers");
  const uint32_t records = header.command_count + header.step_count;
  const uint64_t tensors_at = sizeof(Header) + uint64_t{records} * sizeof(Command);
  if (tensors_at + uint64_t{header.tensor_count} * sizeof(Tensor) != bytes.size()) {
    return malformed("the program's size does not match its header");
  }

  const std::span all(reinterpret_cast<const Command*>(bytes.data() + sizeof(Header)), records);
  const Program parsed{all.first(header.command_count),
                       {reinterpret_cast<const Tensor*>(bytes.data() + tensors_at), header.tensor_count},
                       all.last(header.step_count),
                       header.stream_bytes};
  for (uint32_t index = 0; index < records; ++index) {
    const Command& command = all[index];
    if (std::ranges::max(command.chain_steps) > kMaxChainSteps ||
        uint64_t{command.first_step} + command.step_count() > header.step_count)
      return malformed("no such steps", index);
    if (command.op >= Op::kCount) return malformed("unknown op", index);
    if (command.kernel >= Kernel::kCount) return malformed("unknown kernel", index);
    for (const uint32_t slot : command.tensors) {
      if (slot == kAbsent) continue;
      if (slot >= header.tensor_count) return malformed("no such tensor", index);
      const Tensor& tensor = parsed.tensors[slot];
      if (tensor.in_dram() && tensor.buffer >= buffers.size()) return malformed("no such buffer", index);
      if (const char* reason =
              check_tensor(tensor, tensor.in_dram() ? buffers[tensor.buffer].size : UINT32_MAX))
        return malformed(reason, index);
    }
  }
  program = parsed;
  return {};
}

}  // namespace hexatile::wire
