#pragma once

#include "host/plan.h"

namespace hexatile::host {

// Fills in plan.overwritten_inputs and plan.first_irreversible: what stands in the way of running a plan
// again after it was cut short.
void find_replay_hazards(Plan& plan);

}  // namespace hexatile::host
