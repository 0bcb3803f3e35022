#include "tool/plan/machine.h"

#include <algorithm>

#include "base/sizes.h"
#include "chips/names.h"
#include "fastrpc/driver.h"
#include "sim/settings/fault_list.h"
#include "sim/settings/settings.h"
#include "tool/text.h"

namespace hexatile::tool::plan {
namespace {

using runtime::npu::kOldestVersion;

constexpr uint64_t kGiB64 = kGiB;
constexpr uint64_t kDefaultRam = 12 * kGiB64;

// A quarter of the RAM is assumed to go to firmware, the kernel and a phone's essential apps.
uint64_t budget_of(uint64_t ram) { return ram - std::min(ram, std::clamp(ram / 4, kGiB64, 4 * kGiB64)); }

void describe_npu(Machine& machine, const Chip* profile, uint32_t version, const Settings& settings) {
  const Chip& limits = profile != nullptr ? *profile : nearest_chip(version);
  machine.engine = Engine::kNpu;
  machine.address_space_bytes = uint64_t{limits.address_space_mib} * kMiB;
  machine.window_bytes = uint64_t{settings.window_kib} * kKiB;
  machine.max_sessions = limits.sessions;
  machine.chosen_sessions = settings.sessions;
  if (profile != nullptr) {
    machine.chip = profile->name;
    machine.title = profile->title;
    machine.dram_mb_per_s = profile->dram_mb_per_s;
    machine.dma_mb_per_s = profile->dma_mb_per_s;
  }
  if (const Result<Faults> faults = parse_faults(sim::options_of(settings).faults);
      faults.ok() && sim::is_simulated(settings)) {
    if (faults->address_space_kib != 0)
      machine.address_space_bytes = uint64_t{faults->address_space_kib} * kKiB;
    if (faults->sessions != 0) machine.max_sessions = faults->sessions;
  }
  if (version != 0 && version < kOldestVersion)
    machine.why_no_npu =
        fmt::format("this NPU is a Hexagon v{}, and Hexatile needs v{} or later", version, kOldestVersion);
  if (settings.compute == Compute::kCpu) machine.why_no_npu = "--compute cpu was given";
  if (!machine.why_no_npu.empty()) machine.engine = Engine::kCpu;
}

const detect::Soc* find_soc_by_any_name(std::string_view name) {
  for (const detect::Soc& soc : detect::soc_table()) {
    if (names_chip(name, soc.title, soc.part())) return &soc;
  }
  // As in "Snapdragon 8 Elite (SM8750-AC)" or "Snapdragon X Elite X1E-78-100".
  const std::vector<std::string_view> words = split(name, " ()");
  return words.empty() ? nullptr : detect::find_soc(words.back());
}

void describe_soc(Machine& machine, const detect::Soc& soc) {
  machine.chip = soc.part();
  machine.title = soc.title;
  if (soc.dram_mb_per_s.value != 0) machine.dram_mb_per_s = soc.dram_mb_per_s;
}

}  // namespace

void Machine::assume_ram(uint64_t bytes) {
  ram_bytes = bytes;
  budget_bytes = budget_of(bytes);
  is_present = false;
}

Machine machine_of(const detect::Hardware& hardware, const Settings& settings) {
  Machine machine;
  machine.title = hardware.cpu.name;
  machine.is_present = true;
  machine.ram_bytes = hardware.ram_total_bytes;
  const uint64_t free = hardware.ram_available_bytes;
  machine.budget_bytes = free - std::min(free, std::clamp(machine.ram_bytes / 16, kGiB64 / 4, kGiB64));
  if (free == 0) machine.assume_ram(machine.ram_bytes != 0 ? machine.ram_bytes : kDefaultRam);

  if (const Chip* simulated = find_chip(sim::options_of(settings).chip)) {
    describe_npu(machine, simulated, simulated->version, settings);
    return machine;
  }
  const detect::Npu& npu = hardware.npu;
  if (!npu.usable) machine.why_no_npu = npu.present ? npu.problem.message : "this device has no NPU";
  describe_npu(machine, npu.known != nullptr ? npu.known->profile : nullptr, npu.version, settings);
  if (!npu.usable) machine.engine = Engine::kCpu;
  if (npu.known != nullptr) describe_soc(machine, *npu.known);
  return machine;
}

Result<Machine> named_machine(std::string_view chip, const Settings& settings) {
  Machine machine;
  machine.assume_ram(kDefaultRam);
  if (const Chip* profile = find_chip_by_any_name(chip)) {
    describe_npu(machine, profile, profile->version, settings);
  } else if (const detect::Soc* soc = find_soc_by_any_name(chip)) {
    describe_npu(machine, soc->profile, soc->version.value, settings);
    describe_soc(machine, *soc);
  } else {
    return Status::error(
        "--chip: '{}' is not known: use its name, such as \"8 Gen 3\", or a part number, such as {}", chip,
        chip_names());
  }
  return machine;
}

uint64_t ram_for(uint64_t budget_bytes) {
  uint64_t ram = round_up(budget_bytes, kGiB64);
  while (budget_of(ram) < budget_bytes) ram += kGiB64;
  return ram;
}

Result<uint64_t> parse_ram(std::string_view text) {
  const double bytes = parse_size(text, kGiB).value_or(0);
  if (bytes < kMiB || bytes > 4096.0 * kGiB)
    return Status::error("--ram: '{}' is not valid: use a size from 1M to 4T, such as 12G", text);
  return static_cast<uint64_t>(bytes);
}

}  // namespace hexatile::tool::plan
