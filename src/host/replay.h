#pragma once

#include <vector>

#include "host/plan.h"

namespace hexatile::host {

// Fills in plan.overwritten_inputs and plan.first_irreversible: what stands in the way of running a plan
// again after it was cut short. `lasting` has a flag for each of its buffers.
void find_replay_hazards(Plan& plan, const std::vector<bool>& lasting);

}  // namespace hexatile::host
