#pragma once

#include <chrono>
#include <string>

#include "probe/errand.h"
#include "probe/hardware.h"
#include "probe/registry.h"

// What only a running system can tell. Each system answers what applies to it, and nothing otherwise.
namespace hexatile::probe::live {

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

}  // namespace hexatile::probe::live
