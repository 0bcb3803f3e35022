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

// Cuts a plan for the NPU at each command whose share is below 1. The CPU gets all of one at 0, and else that
// matmul's last rows.
Result<std::vector<Stage>> split(const Plan& plan, std::span<const double> npu_shares,
                                 const device::Target& cpu);

}  // namespace hexatile::runtime::hybrid
