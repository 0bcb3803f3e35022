#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hexatile::tool::doctor {

// The entries of a list such as the PATH.
std::vector<std::filesystem::path> folders_in(const std::string& list, char separator);

// Takes out what names a person or their machine: every path outside the system's own folders, the user's
// name and the host's. Drivers and loaders put those in their messages.
std::string anonymised(std::string text);

}  // namespace hexatile::tool::doctor
