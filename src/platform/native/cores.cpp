#include "platform/native/cores.h"

#include <algorithm>
#include <fstream>
#include <string>

#ifdef __linux__
#include <sched.h>
#endif

namespace hexatile::platform {
namespace {

// Against the fastest core, efficiency cores have up to 0.4 of the capacity and the others at least 0.6.
constexpr uint64_t kSlowPercent = 50;

#ifdef __ANDROID__
[[maybe_unused]] constexpr bool kSpareOne = true;
#else
[[maybe_unused]] constexpr bool kSpareOne = false;
#endif

uint64_t read_number(const std::filesystem::path& file) {
  uint64_t number = 0;
  return std::ifstream(file) >> number ? number : 0;
}

std::vector<uint32_t> allowed_cores() {
  std::vector<uint32_t> ids;
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return ids;
  for (uint32_t id = 0; id < CPU_SETSIZE; ++id) {
    if (CPU_ISSET(id, &allowed)) ids.push_back(id);
  }
#endif
  return ids;
}

}  // namespace

std::vector<Core> rate_cores(const std::filesystem::path& cpu_folder, std::span<const uint32_t> ids) {
  std::vector<Core> cores;
  for (const char* rating : {"cpu_capacity", "cpufreq/cpuinfo_max_freq"}) {
    cores.clear();
    for (const uint32_t id : ids) {
      cores.push_back({id, read_number(cpu_folder / ("cpu" + std::to_string(id)) / rating)});
    }
    if (std::ranges::count(cores, 0U, &Core::speed) == 0) return cores;
  }
  for (Core& core : cores) core.speed = 0;
  return cores;
}

std::vector<uint32_t> choose_cores(std::vector<Core> cores, bool spare_one) {
  std::ranges::sort(cores, {}, [](const Core& core) { return std::pair(~core.speed, core.id); });
  std::vector<uint32_t> ids;
  for (const Core& core : cores) {
    if (core.speed * 100 >= cores.front().speed * kSlowPercent) ids.push_back(core.id);
  }
  if (spare_one && ids.size() == cores.size() && ids.size() > 1) ids.pop_back();
  return ids;
}

std::span<const uint32_t> worker_cores() {
  static const std::vector<uint32_t> ids =
      choose_cores(rate_cores("/sys/devices/system/cpu", allowed_cores()), kSpareOne);
  return ids;
}

}  // namespace hexatile::platform
