#pragma once

#include <string>

namespace hexatile::tool {

// Moves the emulator's tracks, if it wrote any beside the plugin's trace, into that trace. Returns the tables
// of units and of the hottest functions, or nothing.
std::string merge_unit_traces(const std::string& trace_path);

}  // namespace hexatile::tool
