#ifndef _WIN32

#include <unistd.h>
#ifdef __ANDROID__
#include <sys/system_properties.h>
#endif

#include <array>

#include "tool/detect/live.h"

namespace hexatile::tool::detect::live {

#ifdef __ANDROID__
Platform platform() { return Platform::kAndroid; }

std::string property(const std::string& name) {
  std::array<char, PROP_VALUE_MAX> value{};
  __system_property_get(name.c_str(), value.data());
  return value.data();
}
#else
Platform platform() { return Platform::kLinux; }
std::string property(const std::string& /*name*/) { return {}; }
#endif

bool may_read(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

Registry registry() { return {}; }
std::string windows_folder() { return {}; }
void add_cpu_details(Cpu& /*cpu*/) {}

}  // namespace hexatile::tool::detect::live

#endif
