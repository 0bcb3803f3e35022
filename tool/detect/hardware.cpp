#include "tool/detect/hardware.h"

#include <array>
#include <thread>

#include "base/sizes.h"
#include "fastrpc/driver.h"
#include "runtime/system_memory.h"
#include "sim/settings/settings.h"
#include "tool/detect/scan.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

#if defined(__aarch64__) || defined(_M_ARM64)
constexpr const char* kOwnArch = "arm64";
#else
constexpr const char* kOwnArch = "x64";
#endif

Status scan_system(Scan& scan) {
  Hardware& hardware = scan.hardware;
  hardware.arch = "arm64";  // unless the tree says otherwise
  if (!scan_android(scan)) {
    const Result<bool> is_windows = scan_windows(scan);
    if (!is_windows.ok()) return is_windows.status();
    if (!*is_windows) scan_linux(scan);
  }
  if (scan.files.is_live()) {
    if (hardware.platform != Platform::kWindows) hardware.arch = kOwnArch;
    if (hardware.cpu.threads == 0)
      hardware.cpu.cores = hardware.cpu.threads = std::thread::hardware_concurrency();
  }
  if (hardware.cpu.name.empty()) {
    hardware.cpu.name = hardware.npu.known != nullptr ? hardware.npu.known->title : hardware.npu.soc;
  }
  return {};
}

void scan_memory(Scan& scan) {
  Hardware& hardware = scan.hardware;
  if (scan.files.is_live()) {
    const runtime::SystemMemory memory = runtime::system_memory();
    hardware.ram_total_bytes = memory.total;
    hardware.ram_available_bytes = memory.available;
  } else {
    const std::string table = scan.files.read("/proc/meminfo");
    for (const std::string_view line : split(table, "\r\n")) {
      const auto [name, value] = split_once(line, ':');
      const uint64_t bytes = uint64_t{parse_count(split_once(value, ' ').first).value_or(0)} * kKiB;
      if (name == "MemTotal") hardware.ram_total_bytes = bytes;
      if (name == "MemAvailable") hardware.ram_available_bytes = bytes;
    }
  }
  if (hardware.ram_total_bytes == 0) return;
  const uint64_t total = hardware.ram_total_bytes / kKiB;
  const uint64_t available = hardware.ram_available_bytes / kKiB;
  scan.files.record("/proc/meminfo", fmt::format("MemTotal: {} kB\nMemAvailable: {} kB\n", total, available));
  const bool is_from_windows = scan.files.is_live() && hardware.platform == Platform::kWindows;
  scan.add_evidence("memory", is_from_windows ? "GlobalMemoryStatusEx" : "/proc/meminfo",
                    fmt::format("{} kB, {} kB available", total, available));
}

void use_simulated_npu(Scan& scan, const std::string& chip) {
  Hardware& hardware = scan.hardware;
  std::erase_if(hardware.evidence, [](const Evidence& item) {
    return item.topic == "chip" || item.topic == "npu" || item.topic == "driver";
  });
  hardware.warnings.clear();
  hardware.npu = {.simulated = true};
  scan.device_problem = {};
  scan.has_dsp = true;
  scan.identify_chip("--simulate", chip);
}

void fill_in_from_table(Scan& scan) {
  Npu& npu = scan.hardware.npu;
  const auto fill = [&](uint32_t& value, const Figure& figure, std::string_view before,
                        std::string_view after) {
    if (value != 0 || figure.value == 0) return;
    value = figure.value;
    scan.add_evidence("npu", "the chip table",
                      fmt::format("{}{}{}{}", before, value, after, figure.known() ? "" : " (unconfirmed)"));
  };
  fill(npu.version, npu.known->version, "v", "");
  if (npu.version == npu.known->version.value)
    return fill(npu.vtcm_mib, npu.known->vtcm_mib, "", " MiB of VTCM");
  scan.hardware.warnings.push_back(
      fmt::format("the driver reports v{} but the chip table has v{}; the driver's value is used",
                  npu.version, npu.known->version.value));
}

void assess_npu(Scan& scan) {
  Npu& npu = scan.hardware.npu;
  npu.present = scan.has_dsp || npu.known != nullptr;
  if (!npu.present) return;
  if (npu.known != nullptr) fill_in_from_table(scan);
  npu.problem = scan.device_problem ? scan.device_problem : scan.library_problem;
  // If only the driver was found, report the driver's error.
  if (npu.known == nullptr && npu.problem.code == ProblemCode::kNoNode &&
      scan.library_problem.code > ProblemCode::kNoLibrary) {
    npu.problem = scan.library_problem;
  }
  if (npu.version != 0 && npu.version < runtime::npu::kOldestVersion) {
    npu.problem = {ProblemCode::kTooOld,
                   fmt::format("this is a Hexagon v{}, and Hexatile needs v{} or later", npu.version,
                               runtime::npu::kOldestVersion),
                   "run on the GPU or the CPU"};
    scan.hardware.warnings.clear();
  }
  npu.usable = !npu.problem;
  if (npu.usable && npu.version == 0) {
    scan.hardware.warnings.push_back(fmt::format(
        "the Hexagon version is unknown; on the device, the driver and a self-test decide whether it "
        "is v{} or later",
        runtime::npu::kOldestVersion));
  }
}

}  // namespace

void Scan::add_evidence(std::string_view topic, std::string_view source, std::string_view finding) {
  hardware.evidence.push_back({std::string(topic), std::string(source), std::string(finding)});
}

void Scan::identify_chip(std::string_view source, std::string_view name) {
  Npu& npu = hardware.npu;
  const Soc* soc = find_soc(name);
  if (name.empty() || npu.known != nullptr || (soc == nullptr && !npu.soc.empty())) return;
  npu.known = soc;
  const std::string_view after_vendor = split_once(name, ',').second;  // a device tree has "qcom,NAME"
  npu.soc = after_vendor.empty() ? std::string(name) : upper_case(after_vendor);
  if (soc != nullptr) npu.soc = part_number(name);
  add_evidence("chip", source,
               fmt::format("{}: {}", name, soc != nullptr ? soc->title : "not in the chip table"));
}

void Scan::add_device_problem(ProblemCode code, std::string message, std::string fix) {
  if (!device_problem) device_problem = {code, std::move(message), std::move(fix)};
}

std::string_view name_of(Platform platform) {
  return std::array{"linux", "android", "windows"}[static_cast<size_t>(platform)];
}

std::string_view name_of(ProblemCode code) {
  return std::array{"none",       "too_old",     "stopped",     "no_node",       "denied",
                    "no_library", "bad_library", "driver_hung", "driver_crashed"}[static_cast<size_t>(code)];
}

Result<Hardware> detect_hardware(const DetectOptions& options) {
  std::error_code error;
  const bool is_live = options.sysroot.empty();
  if (!is_live && !std::filesystem::is_directory(options.sysroot, error)) {
    return Status::error("cannot read the sysroot {}: {}", options.sysroot.string(),
                         error ? error.message() : "it is not a folder");
  }
  Scan scan{.files = FileTree(options.sysroot)};
  if (Status status = scan_system(scan); !status.ok()) return status;
  scan_memory(scan);
  if (!scan.files.error().ok()) return scan.files.error();
  if (!options.capture.empty()) {
    if (Status written = scan.files.write_copy(options.capture); !written.ok()) return written;
  }
  if (is_live) {
    if (options.wants_vulkan) query_vulkan(scan, options.settings);
    if (sim::is_simulated(options.settings)) use_simulated_npu(scan, sim::options_of(options.settings).chip);
    if (Status status = query_npu(scan, options.settings); !status.ok()) return status;
  } else if (scan.files.nothing_found()) {
    scan.hardware.warnings.emplace_back("this folder holds none of a device's files: is it the tree's root?");
  }
  assess_npu(scan);
  return std::move(scan.hardware);
}

}  // namespace hexatile::tool::detect
