#pragma once

#include <cstdlib>
#include <string>

namespace hexatile::os {

// Empty if the variable is not set.
inline std::string get_env(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

// An empty value unsets the variable.
inline void set_env(const std::string& name, const std::string& value) {
#ifdef _WIN32
  _putenv_s(name.c_str(), value.c_str());
#else
  value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
#endif
}

}  // namespace hexatile::os
