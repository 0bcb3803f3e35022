#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/engine.h"

namespace hexatile::runtime::hybrid {

// Plans that run at the same time, and write no cache line in common.
struct Stage {
  std::optional<Plan> npu;
  std::optional<Plan> cpu;
};

// The NPU's plans of all the stages, end to end. A token has hundreds, and the DSP holds only a few programs.
Result<Plan> join_npu_plans(std::span<const Stage> stages, const device::Target& npu);

// Whether two engines can each take some of this command's rows.
bool can_split(wire::Op op, const device::Operands& operands);

// Cuts a plan into stages by the NPU's share of each command. At 1 the NPU runs the command and at 0 the CPU
// does. In between, the NPU takes that share of the matmul's rows and the CPU takes the rest.
Result<std::vector<Stage>> split(const Plan& plan, std::span<const double> npu_shares,
                                 const device::Target& cpu);

// Runs two plans at once with no extra thread: the caller's joins the CPU engine while the NPU works.
Status run_together(Engine& npu, const Plan& on_npu, Engine& cpu, const Plan& on_cpu, RunOptions options);

}  // namespace hexatile::runtime::hybrid
