#pragma once

#include <set>
#include <string>
#include <vector>

#include "tool/doctor/report.h"

namespace hexatile::tool::doctor {

using Names = std::set<std::string>;

// The probes that these words name. A word is a step, a probe, or a prefix of probes' names that ends at a
// hyphen.
Result<Names> probes_named(const std::vector<std::string>& words);
// Adds every probe that these need.
Names with_needs(Names names);

// The first probe that this one needs and that did not pass, or null.
const std::string* unmet_need(const Probe& probe, const Report& so_far);

// Runs the probe in a child process, which may crash or hang. The finding has no personal data.
Finding run_probe(const Probe& probe, const Report& so_far);

}  // namespace hexatile::tool::doctor
