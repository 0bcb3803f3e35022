#pragma once

#include <string>

#include "base/status.h"

namespace hexatile::tool {

// Summarises a trace that the plugin wrote: a row for each kind of op on each unit, then the fall-backs.
Result<std::string> profile_table(const std::string& trace_path);

}  // namespace hexatile::tool
