#pragma once

#include <string>

#include "tool/detect/hardware.h"
#include "tool/detect/registry.h"

// Queries to the running system, which no file answers. One for another system returns an empty value.
namespace hexatile::tool::detect::live {

Platform platform();

bool may_read(const std::string& path);

// An Android system property.
std::string property(const std::string& name);

// The Windows registry values that detection reads, with the accelerators that SetupAPI lists.
Registry registry();
std::string windows_folder();
// Adds the core count and the instruction sets, which the registry does not hold.
void add_cpu_details(Cpu& cpu);

}  // namespace hexatile::tool::detect::live
