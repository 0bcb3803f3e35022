#pragma once

#include "runtime/plan.h"

namespace hexatile::runtime {

// Fills in plan.overwritten_inputs and plan.first_irreversible: what stands in the way of running a plan
// again after it was cut short.
void find_replay_hazards(Plan& plan);

}  // namespace hexatile::runtime
