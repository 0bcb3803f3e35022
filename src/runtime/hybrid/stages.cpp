#include "runtime/hybrid/stages.h"

#include <algorithm>
#include <cmath>
#include <future>

#include "device/executor.h"
#include "device/matmul/operands.h"

namespace hexatile::runtime::hybrid {
namespace {

using tiles::kPanelRows;
using wire::Matmul;

// The matmul, narrowed to one engine's rows of each matrix.
device::Operands part_of(device::Operands operands, double npu_share, bool for_npu) {
  for (uint32_t i = 0; i < Matmul::kMaxMatrices && operands[Matmul::kWeights + i]; ++i) {
    device::View& weights = operands.views[Matmul::kWeights + i];
    const uint32_t panels = weights.shape[1] / kPanelRows;
    const uint32_t cut =
        kPanelRows * std::clamp(static_cast<uint32_t>(std::lround(npu_share * panels)), 1U, panels - 1);
    const Interval rows = for_npu ? Interval{0, cut} : Interval{cut, weights.shape[1]};
    weights.offset += rows.begin * weights.stride[1];
    weights.shape[1] = rows.size();
    const auto take_columns = [&](device::View& view) {
      if (!view) return;
      view.offset += rows.begin * sizeof(float);
      view.shape[0] = rows.size();
    };
    take_columns(operands.views[Matmul::kOut + i]);
    take_columns(operands.views[Matmul::kBias + i]);
    if (i == 0) take_columns(operands.views[Matmul::kResidual]);
  }
  return operands;
}

// Copies some commands of a plan. `change` may alter each one's operands.
template <class Change>
Status append(PlanBuilder& builder, const Plan& plan, Interval commands, Change change) {
  for (uint32_t index = commands.begin; index < commands.end; ++index) {
    device::Operands operands = change(device::operands_of(plan.commands[index], plan.tensors));
    for (device::View& view : operands.views) {
      if (!view) continue;
      view.buffer = builder.add_buffer(plan.buffers[view.buffer], plan.buffer_info[view.buffer].persistent);
      view.flags &= ~wire::kConstant;
    }
    wire::Outcome outcome = builder.add(plan.commands[index].op, operands, plan.labels[index]);
    outcome.command = index;
    if (!outcome.ok()) return plan.status_of(outcome);
  }
  return {};
}

template <class Change>
Result<Plan> subplan(const Plan& plan, Interval commands, const device::Target& target, Change change) {
  PlanBuilder builder(target);
  if (Status added = append(builder, plan, commands, change); !added.ok()) return added;
  return std::move(builder).finish();
}

// After a fault, the NPU engine restores a residual that was added in place. It must restore only its own
// columns of each token, since the CPU engine writes the others.
void narrow_overwritten_inputs(Plan& matmul) {
  if (matmul.overwritten_inputs.empty()) return;
  const wire::Tensor& out = matmul.tensors[matmul.commands.front().tensors[Matmul::kOut]];
  matmul.overwritten_inputs.clear();
  for (uint32_t token = 0; token < out.shape[1]; ++token) {
    matmul.overwritten_inputs.push_back(
        {out.buffer, out.offset + token * out.stride[1], row_bytes(out.type, out.shape[0])});
  }
}

}  // namespace

Result<Plan> join_npu_plans(std::span<const Stage> stages, const device::Target& npu) {
  PlanBuilder builder(npu);
  for (const Stage& stage : stages) {
    if (!stage.npu) continue;
    const Interval all{0, static_cast<uint32_t>(stage.npu->commands.size())};
    if (Status added = append(builder, *stage.npu, all, std::identity{}); !added.ok()) return added;
  }
  return std::move(builder).finish();
}

bool can_split(wire::Op op, const device::Operands& operands) {
  if (op != wire::Op::kMatmul) return false;
  const device::MatmulOperands matmul(operands);
  if (matmul.expert_ids() || matmul.input().rows() != matmul.input().shape[1] || matmul.shape().in_place)
    return false;
  for (uint32_t i = 0; i < matmul.count(); ++i) {
    const device::View& out = matmul.out(i);
    if (device::tiled_rows(matmul.weights(i)) < 2 * kPanelRows) return false;
    if (out && (out.offset % kVectorBytes != 0 || (out.shape[1] > 1 && out.stride[1] % kVectorBytes != 0)))
      return false;
  }
  return true;
}

Result<std::vector<Stage>> split(const Plan& plan, std::span<const double> npu_shares,
                                 const device::Target& cpu) {
  std::vector<Stage> stages;
  const auto count = static_cast<uint32_t>(plan.commands.size());
  for (uint32_t index = 0, end = 0; index < count; index = end) {
    const double share = npu_shares[index];
    end = index + 1;
    if (share == 0 || share == 1) {
      while (end < count && npu_shares[end] == share) ++end;
      Result<Plan> whole = subplan(plan, {index, end}, share == 1 ? plan.target : cpu, std::identity{});
      if (!whole.ok()) return whole.status();
      Stage& stage = stages.emplace_back();
      (share == 1 ? stage.npu : stage.cpu) = std::move(*whole);
      continue;
    }
    const auto side = [&](bool for_npu) {
      return subplan(plan, {index, index + 1}, for_npu ? plan.target : cpu,
                     [&](const device::Operands& whole) { return part_of(whole, share, for_npu); });
    };
    Result<Plan> first = side(true);
    Result<Plan> second = side(false);
    if (!first.ok() || !second.ok()) return first.ok() ? second.status() : first.status();
    narrow_overwritten_inputs(*first);
    stages.push_back({std::move(*first), std::move(*second)});
  }
  return stages;
}

Status run_together(Engine& npu, const Plan& on_npu, Engine& cpu, const Plan& on_cpu, RunOptions options) {
  // A deferred task runs exactly once, at the first wait() or get(), and keeps an exception for get().
  std::future<Status> cpu_task = std::async(std::launch::deferred, [&] { return cpu.run(on_cpu, options); });
  options.while_waiting = [&] { cpu_task.wait(); };
  const Status status = npu.run(on_npu, options);
  return status.ok() ? cpu_task.get() : status;
}

}  // namespace hexatile::runtime::hybrid
