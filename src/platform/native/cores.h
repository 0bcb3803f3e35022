#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

// Which cores the CPU engine's workers run on. An efficiency core adds little, and every op waits for the
// last chunk that it claimed.
namespace hexatile::platform {

struct Core {
  uint32_t id = 0;
  uint64_t speed = 0;  // comparable within one machine; 0 if unknown
};

// Rates the cores `ids` from a tree like /sys/devices/system/cpu: by the scheduler's capacities where every
// core has one, else by top frequencies.
std::vector<Core> rate_cores(const std::filesystem::path& cpu_folder, std::span<const uint32_t> ids);

// The ids of all but the efficiency cores, fastest first. With `spare_one`, at least one core is left out,
// for the user interface, unless there is only one.
std::vector<uint32_t> choose_cores(std::vector<Core> cores, bool spare_one);

// The choice for this process, among the cores that it may use. Empty where the system does not tell.
std::span<const uint32_t> worker_cores();

}  // namespace hexatile::platform
