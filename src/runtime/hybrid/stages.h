#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/plan.h"

namespace hexatile::runtime::hybrid {

// Plans that run at the same time, and write no cache line in common.
struct Stage {
  std::optional<Plan> npu;
  std::optional<Plan> cpu;
};

// Whether two engines can each take some of this command's rows.
bool can_split(wire::Op op, const device::Operands& operands);

// Cuts a plan into stages by the NPU's share of each command. At 1 the NPU runs the command and at 0 the CPU
// does. In between, the NPU takes that share of the matmul's rows and the CPU takes the rest.
Result<std::vector<Stage>> split(const Plan& plan, std::span<const double> npu_shares,
                                 const device::Target& cpu);

}  // namespace hexatile::runtime::hybrid
