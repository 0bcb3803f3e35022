#pragma once

#include <string>

namespace hexatile::tool::doctor {

// Replaces the user's name, the host's name and every path outside the system's folders, which drivers and
// loaders put in their messages.
std::string anonymised(std::string text);

}  // namespace hexatile::tool::doctor
