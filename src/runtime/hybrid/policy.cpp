#include "runtime/hybrid/policy.h"

#include "compiler/kernels.h"
#include "device/executor.h"
#include "device/matmul/operands.h"
#include "runtime/hybrid/stages.h"

namespace hexatile::runtime::hybrid {
namespace {

using Kind = Placement::Kind;

constexpr uint32_t kMaxDecodeTokens = 8;
// Programs take up address space too.
constexpr uint64_t kProgramBytes = 24 * uint64_t{kMiB};

// The NPU draws less power and leaves the cores to the user, so work leaves it only for a real gain.
constexpr double kMinGainShare = 0.03;
constexpr double kMinGainSeconds = 500e-6;

// For each command, whether it uses a buffer that cannot stay mapped. Temporaries get address space first,
// then the other buffers in the order of their use, so that the commands that overflow are mostly
// consecutive.
std::vector<bool> find_overflow(const Plan& plan, uint64_t room) {
  uint64_t needed = 0;
  for (size_t i = 0; i < plan.buffers.size(); ++i)
    needed += plan.buffer_info[i].persistent ? 0 : plan.buffers[i]->size();
  std::vector<bool> stays(plan.buffers.size(), true);
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (!plan.buffer_info[i].persistent) continue;
    stays[i] = needed + plan.buffers[i]->size() <= room - std::min(room / 4, kProgramBytes);
    if (stays[i]) needed += plan.buffers[i]->size();
  }

  std::vector<bool> overflow(plan.commands.size());
  for (uint32_t command = 0; command < plan.commands.size(); ++command) {
    bool has_weights = false;
    bool is_beyond = false;
    plan.for_each_tensor(command, [&](const wire::Tensor& tensor) {
      has_weights |= (tensor.flags & wire::kTiled) != 0;
      is_beyond |= !stays[tensor.buffer];
    });
    // A command without weights runs on the same engine as the one before it.
    overflow[command] = is_beyond || (!has_weights && command != 0 && overflow[command - 1]);
  }
  return overflow;
}

// Buffers are remapped whole, even if little of them is read, as with experts.
double remap_seconds(const Plan& plan, const Speeds& speeds, uint64_t room) {
  uint64_t bytes = 0;
  for (const Buffer* buffer : plan.buffers) bytes += buffer->size();
  return bytes > room ? static_cast<double>(bytes - room) / speeds.remap_bytes_per_second : 0;
}

}  // namespace

bool is_prefill(const Plan& plan) {
  return std::ranges::any_of(plan.commands, [&](const wire::Command& command) {
    if (command.op != wire::Op::kMatmul) return false;
    const device::Operands operands = device::operands_of(command, plan.tensors);
    return device::MatmulOperands(operands).shape().tokens > kMaxDecodeTokens;
  });
}

Choice choose(const Plan& plan, const Speeds& speeds, const Placement& wanted, uint64_t address_space_bytes) {
  Choice choice{wanted.kind};
  double on_npu = speeds.round_trip_seconds;
  double on_cpu = 0;
  double on_both = speeds.round_trip_seconds;
  const std::vector<bool> overflow = find_overflow(plan, address_space_bytes);
  double overflow_on_npu = 0;
  for (size_t index = 0; index < plan.commands.size(); ++index) {
    const wire::Command& command = plan.commands[index];
    const device::Operands operands = device::operands_of(command, plan.tensors);
    const auto seconds = [&](wire::Kernel kernel, const compiler::Rates& rates) {
      return compiler::kernel_info(command.op, kernel).seconds(operands, plan.target, rates);
    };
    const double npu = seconds(command.kernel, speeds.npu);
    const double cpu = seconds(wire::Kernel::kVector, speeds.cpu);
    double share = 1;
    double both = npu;
    if (overflow[index]) {
      share = 0;
      both = cpu + (index != 0 && !overflow[index - 1] ? speeds.round_trip_seconds : 0);
      overflow_on_npu += npu;
    } else if (can_split(command.op, operands)) {
      const double balanced = cpu / (npu + cpu);
      const double dram = seconds(wire::Kernel::kVector, {.bytes_per_second = speeds.joint_bytes_per_second});
      // The commands before the matmul take one round trip, and the matmul another.
      const double split = std::max(npu * balanced, dram) + 2 * speeds.round_trip_seconds;
      if (split < npu || wanted.kind == Kind::kBoth) {
        share = wanted.npu_percent != 0 ? wanted.npu_percent / 100.0 : balanced;
        both = split;
      }
    }
    choice.npu_shares.push_back(share);
    on_npu += npu;
    on_cpu += cpu;
    on_both += both;
  }
  if (wanted.kind != Kind::kAuto) return choice;
  // Remapping overlaps about half of the NPU's work on the buffers that overflow.
  on_npu += std::max(remap_seconds(plan, speeds, address_space_bytes) - overflow_on_npu / 2, 0.0);
  const double gain = on_npu - std::min(on_cpu, on_both);
  const bool worth_leaving = gain > kMinGainSeconds && gain > kMinGainShare * on_npu;
  choice.kind = !worth_leaving ? Kind::kNpu : on_cpu <= on_both ? Kind::kCpu : Kind::kBoth;
  return choice;
}

}  // namespace hexatile::runtime::hybrid
