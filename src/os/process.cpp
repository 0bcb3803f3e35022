#include "os/process.h"

#include <cstdlib>
#include <sstream>

namespace hexatile::tool {

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::vector<std::filesystem::path> search_path() {
  std::vector<std::filesystem::path> folders;
  std::istringstream path(variable("PATH"));
  for (std::string folder; std::getline(path, folder, kPathSeparator);) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

}  // namespace hexatile::tool
