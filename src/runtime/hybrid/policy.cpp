#include "runtime/hybrid/policy.h"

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
constexpr double kLeastGainShare = 0.03;
constexpr double kLeastGainSeconds = 500e-6;

double values_of(const device::View& view) { return 1.0 * view.shape[0] * view.rows(); }
double bytes_of(const device::View& view) { return 1.0 * view.bytes_per_row() * view.rows(); }

// Matmuls and attention are nearly all of it.
Work work_of(wire::Op op, const device::Operands& operands) {
  Work work;
  if (op == wire::Op::kAttention) {
    const device::View& keys = operands[wire::Attention::kKeys];
    work.bytes = bytes_of(keys) + bytes_of(operands[wire::Attention::kValues]);
    work.multiplies =
        (values_of(operands[wire::Attention::kQuery]) + values_of(operands[wire::Attention::kOut])) *
        keys.shape[1];
  } else if (op == wire::Op::kMatmul) {
    const device::MatmulOperands matmul(operands);
    const double products = matmul.out().rows();
    for (uint32_t i = 0; i < matmul.count(); ++i) {
      const device::View& weights = matmul.weights(i);
      work.bytes +=
          bytes_of(weights) * (matmul.expert_ids() ? std::min(1.0, products / weights.shape[2]) : 1);
      work.multiplies += products * weights.shape[0] * weights.shape[1];
    }
  }
  return work;
}

// For each command, whether it uses a buffer that does not stay mapped. Working memory stays first, and then
// buffers in the order of their use, so that the commands beyond them come in few runs.
std::vector<bool> find_overflow(const Plan& plan, uint64_t room) {
  uint64_t needed = 0;
  for (size_t i = 0; i < plan.buffers.size(); ++i) needed += plan.lasting[i] ? 0 : plan.buffers[i]->size();
  std::vector<bool> stays(plan.buffers.size(), true);
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    if (!plan.lasting[i]) continue;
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
    // What has no matrix to read goes where its input was made.
    overflow[command] = is_beyond || (!has_weights && command != 0 && overflow[command - 1]);
  }
  return overflow;
}

// The same windows are remapped whatever is read of them, as with experts.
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
  double on_npu = speeds.hand_over_seconds;
  double on_cpu = 0;
  double on_both = speeds.hand_over_seconds;
  const std::vector<bool> overflow = find_overflow(plan, address_space_bytes);
  double overflow_on_npu = 0;
  for (size_t index = 0; index < plan.commands.size(); ++index) {
    const wire::Command& command = plan.commands[index];
    const device::Operands operands = device::operands_of(command, plan.tensors);
    const Work work = work_of(command.op, operands);
    const double npu = speeds.npu.seconds_for(work);
    const double cpu = speeds.cpu.seconds_for(work);
    double share = 1;
    double both = npu;
    if (overflow[index]) {
      share = 0;
      both = cpu + (index != 0 && !overflow[index - 1] ? speeds.hand_over_seconds : 0);
      overflow_on_npu += npu;
    } else if (can_split(command.op, operands)) {
      const double balanced = cpu / (npu + cpu);
      // One trip ends the commands before the matmul, and another the matmul.
      const double split =
          std::max(npu * balanced, work.bytes / speeds.joint_bytes_per_second) + 2 * speeds.hand_over_seconds;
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
  // The host remaps during about half of the NPU's work on those windows.
  on_npu += std::max(remap_seconds(plan, speeds, address_space_bytes) - overflow_on_npu / 2, 0.0);
  const double gain = on_npu - std::min(on_cpu, on_both);
  const bool worth_leaving = gain > kLeastGainSeconds && gain > kLeastGainShare * on_npu;
  choice.kind = !worth_leaving ? Kind::kNpu : on_cpu <= on_both ? Kind::kCpu : Kind::kBoth;
  return choice;
}

}  // namespace hexatile::runtime::hybrid
