#pragma once

#include <chrono>
#include <string>

#include "tool/detect/driver_query.h"
#include "tool/detect/hardware.h"
#include "tool/detect/registry.h"

// What only a running system can tell. Each system answers what applies to it, and nothing otherwise.
namespace hexatile::detect::live {

Platform platform();

bool may_read(const std::string& path);

// Android's.
std::string property(const std::string& name);

// Windows'. The accelerators that SetupAPI lists are in it, under their keys.
Registry registry();
std::string windows_folder();
// Adds what the registry does not hold.
void complete(Cpu& cpu);

enum class Ending : uint8_t { kDone, kCrashed, kHung, kNotStarted };

// The child is silent, and is killed at the deadline.
Ending send_child(Errand& errand, std::chrono::milliseconds deadline);

}  // namespace hexatile::detect::live
