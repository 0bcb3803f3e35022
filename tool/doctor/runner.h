#pragma once

#include <set>
#include <string>
#include <vector>

#include "tool/doctor/report.h"

namespace hexatile::tool::doctor {

using Names = std::set<std::string>;

// The probes that these words name. A word is a step, a probe, or the start of probes' names up to a hyphen.
Result<Names> probes_named(const std::vector<std::string>& words);
// Adds every probe that these need.
Names with_needs(Names names);

// The first of the probe's needs that does not hold, or null.
const std::string* unmet_need(const Probe& probe, const Report& so_far);

// Runs it in a process of its own, which may crash or hang. The finding has no personal data.
Finding examine(const Probe& probe, const Report& so_far);

}  // namespace hexatile::tool::doctor
