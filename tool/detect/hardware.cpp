#include "tool/detect/hardware.h"

#include <array>
#include <thread>

#include "base/sizes.h"
#include "fastrpc/driver.h"
#include "runtime/system_memory.h"
#include "sim/settings/settings.h"
#include "tool/detect/live.h"
#include "tool/detect/scan.h"
#include "tool/detect/text.h"

namespace hexatile::detect {
namespace {

#if defined(__aarch64__) || defined(_M_ARM64)
constexpr const char* kOwnArch = "arm64";
#else
constexpr const char* kOwnArch = "x64";
#endif

Status survey_system(Survey& survey) {
  Hardware& hardware = survey.hardware;
  hardware.arch = "arm64";  // unless the tree says otherwise
  if (!survey_android(survey)) {
    const Result<bool> is_windows = survey_windows(survey);
    if (!is_windows.ok()) return is_windows.status();
    if (!*is_windows) survey_linux(survey);
  }
  if (survey.files.is_live()) {
    if (hardware.platform != Platform::kWindows) hardware.arch = kOwnArch;
    if (hardware.cpu.threads == 0)
      hardware.cpu.cores = hardware.cpu.threads = std::thread::hardware_concurrency();
  }
  if (hardware.cpu.name.empty()) {
    hardware.cpu.name = hardware.npu.known != nullptr ? hardware.npu.known->title : hardware.npu.soc;
  }
  return {};
}

void survey_memory(Survey& survey) {
  Hardware& hardware = survey.hardware;
  if (survey.files.is_live()) {
    const runtime::SystemMemory memory = runtime::system_memory();
    hardware.ram_total_bytes = memory.total;
    hardware.ram_available_bytes = memory.available;
  } else {
    const std::string table = survey.files.read("/proc/meminfo");
    for (const std::string_view line : split(table, "\r\n")) {
      const auto [name, value] = halves(line, ':');
      const uint64_t bytes = uint64_t{parse_count(halves(value, ' ').first).value_or(0)} * kKiB;
      if (name == "MemTotal") hardware.ram_total_bytes = bytes;
      if (name == "MemAvailable") hardware.ram_available_bytes = bytes;
    }
  }
  if (hardware.ram_total_bytes == 0) return;
  const uint64_t total = hardware.ram_total_bytes / kKiB;
  const uint64_t available = hardware.ram_available_bytes / kKiB;
  survey.files.remember("/proc/meminfo",
                        fmt::format("MemTotal: {} kB\nMemAvailable: {} kB\n", total, available));
  const bool is_from_windows = survey.files.is_live() && hardware.platform == Platform::kWindows;
  survey.note("memory", is_from_windows ? "GlobalMemoryStatusEx" : "/proc/meminfo",
              fmt::format("{} kB, {} kB available", total, available));
}

std::string describe(live::Ending ending, const Settings& settings) {
  if (ending == live::Ending::kHung)
    return fmt::format("did not answer within {} ms", settings.timeout_ms.value_or(kDefaultTimeoutMs));
  return ending == live::Ending::kCrashed ? "crashed" : "was not asked: no process could be started";
}

void ask_vulkan(Survey& survey, const Settings& settings) {
  Errand errand{.driver = Errand::Driver::kVulkan};
  const live::Ending ending =
      live::send_child(errand, std::chrono::milliseconds(settings.timeout_ms.value_or(kDefaultTimeoutMs)));
  const VulkanAnswer& answer = errand.vulkan;
  Vulkan& vulkan = survey.hardware.vulkan = {};
  const std::string error = ending == live::Ending::kDone ? answer.error.text() : describe(ending, settings);
  if (!error.empty()) return survey.note("vulkan", kVulkanLibrary, error);

  const std::pair version(answer.api_version >> 22 & 127, answer.api_version >> 12 & 1023);
  vulkan = {.usable = version >= std::pair(1U, 2U),
            .device = answer.device.text(),
            .vendor = "unknown",
            .version = fmt::format("{}.{}", version.first, version.second),
            .library = kVulkanLibrary,
            .integrated = !answer.is_discrete,
            .memory_bytes = answer.memory_bytes};
  for (const auto& [id, vendor] : {std::pair{0x5143U, "qualcomm"},
                                   {0x13B5, "arm"},
                                   {0x1010, "imagination"},
                                   {0x144D, "samsung"},
                                   {0x1002, "amd"},
                                   {0x8086, "intel"},
                                   {0x10DE, "nvidia"}}) {
    if (id == answer.vendor) vulkan.vendor = vendor;
  }
  survey.note("vulkan", kVulkanLibrary,
              fmt::format("{}, Vulkan {}{}", vulkan.device, vulkan.version,
                          vulkan.usable ? "" : ", but llama.cpp needs 1.2"));
}

// What the driver says replaces what the files suggested.
Status ask_npu(Survey& survey, const Settings& settings) {
  Npu& npu = survey.hardware.npu;
  Errand errand;
  errand.simulate.assign(sim::options_of(settings).chip);
  errand.sim_fault.assign(sim::options_of(settings).faults);
  const live::Ending ending =
      live::send_child(errand, std::chrono::milliseconds(settings.timeout_ms.value_or(kDefaultTimeoutMs)));
  const NpuAnswer& answer = errand.npu;
  const char* source = npu.simulated ? "the simulated driver" : "libcdsprpc";
  const std::string error =
      ending == live::Ending::kDone ? answer.load_error.text() : describe(ending, settings);
  if (!error.empty()) {
    if (npu.simulated) return Status::error("the simulator does not start: {}", error);
    survey.note("driver", source, error);
    if (ending == live::Ending::kNotStarted) return {};
    const bool is_android = survey.hardware.platform == Platform::kAndroid;
    if (ending != live::Ending::kDone) {
      survey.has_dsp = true;
      survey.library = {
          ending == live::Ending::kHung ? Obstacle::kDriverHung : Obstacle::kDriverCrashed,
          "the FastRPC driver " + error,
          "restart the device; if it happens again, update the driver and the DSP's firmware together"};
    } else if (survey.library.obstacle == Obstacle::kNone ||
               (answer.is_installed && survey.hardware.platform == Platform::kLinux)) {
      survey.has_dsp = true;
      survey.library = {
          Obstacle::kBadLibrary, error,
          is_android ? "an app must name libcdsprpc.so in <uses-native-library>, and load Hexatile in "
                       "its own process; in a shell, keep /vendor/lib64 out of LD_LIBRARY_PATH"
                     : "reinstall or update the FastRPC driver, built for this program's architecture"};
    }
    return {};
  }
  survey.library = {};
  if (answer.version == 0) {
    survey.note("driver", source, "it loads, but does not answer the capability query");
    return {};
  }
  survey.device = {};
  survey.has_dsp = npu.driver_answered = true;
  npu.version = answer.version;
  npu.hvx_units = answer.hvx_units;
  npu.vtcm_mib = answer.vtcm_bytes / kMiB;
  survey.note("npu", source,
              fmt::format("v{}, {} HVX units, {} MiB of VTCM", npu.version, npu.hvx_units, npu.vtcm_mib));
  return {};
}

void put_simulator_in_place_of_npu(Survey& survey, const std::string& chip) {
  Hardware& hardware = survey.hardware;
  std::erase_if(hardware.evidence, [](const Evidence& item) {
    return item.topic == "chip" || item.topic == "npu" || item.topic == "driver";
  });
  hardware.warnings.clear();
  hardware.npu = {.simulated = true};
  survey.device = {};
  survey.has_dsp = true;
  survey.name_chip("--simulate", chip);
}

void fill_in_from_table(Survey& survey) {
  Npu& npu = survey.hardware.npu;
  const auto fill = [&](uint32_t& value, const Figure& figure, std::string_view before,
                        std::string_view after) {
    if (value != 0 || figure.value == 0) return;
    value = figure.value;
    survey.note("npu", "the chip table",
                fmt::format("{}{}{}{}", before, value, after, figure.known() ? "" : " (unconfirmed)"));
  };
  fill(npu.version, npu.known->version, "v", "");
  if (npu.version == npu.known->version.value)
    return fill(npu.vtcm_mib, npu.known->vtcm_mib, "", " MiB of VTCM");
  survey.hardware.warnings.push_back(
      fmt::format("the driver says v{} where the chip table has v{}; the driver counts", npu.version,
                  npu.known->version.value));
}

void conclude(Survey& survey) {
  Npu& npu = survey.hardware.npu;
  npu.present = survey.has_dsp || npu.known != nullptr;
  if (!npu.present) return;
  if (npu.known != nullptr) fill_in_from_table(survey);
  Hindrance hindrance = survey.device.obstacle != Obstacle::kNone ? survey.device : survey.library;
  // With no sign of the hardware but its driver, that is the thing to mend.
  if (npu.known == nullptr && hindrance.obstacle == Obstacle::kNoNode &&
      survey.library.obstacle > Obstacle::kNoLibrary) {
    hindrance = survey.library;
  }
  if (npu.version != 0 && npu.version < runtime::npu::kOldestVersion) {
    hindrance = {Obstacle::kTooOld,
                 fmt::format("this is a Hexagon v{}, and Hexatile needs v{} or later", npu.version,
                             runtime::npu::kOldestVersion),
                 "no setting helps: run on the GPU or the CPU"};
    survey.hardware.warnings.clear();
  }
  npu.usable = hindrance.obstacle == Obstacle::kNone;
  npu.obstacle = hindrance.obstacle;
  npu.problem = hindrance.problem;
  npu.fix = hindrance.fix;
  if (npu.usable && npu.version == 0) {
    survey.hardware.warnings.push_back(fmt::format(
        "the Hexagon version is unknown; on the device, the driver and a self-test decide whether it "
        "is v{} or later",
        runtime::npu::kOldestVersion));
  }
}

}  // namespace

std::string_view name_of(Platform platform) {
  return std::array{"linux", "android", "windows"}[static_cast<size_t>(platform)];
}

std::string_view name_of(Obstacle obstacle) {
  return std::array{
      "none",       "too_old",     "stopped",     "no_node",       "denied",
      "no_library", "bad_library", "driver_hung", "driver_crashed"}[static_cast<size_t>(obstacle)];
}

Result<Hardware> detect_hardware(const DetectOptions& options) {
  std::error_code error;
  const bool is_live = options.sysroot.empty();
  if (!is_live && !std::filesystem::is_directory(options.sysroot, error)) {
    return Status::error("cannot read the sysroot {}: {}", options.sysroot.string(),
                         error ? error.message() : "it is not a folder");
  }
  Survey survey{.files = FileTree(options.sysroot)};
  if (Status surveyed = survey_system(survey); !surveyed.ok()) return surveyed;
  survey_memory(survey);
  if (!survey.files.trouble().ok()) return survey.files.trouble();
  if (!options.capture.empty()) {
    if (Status written = survey.files.write_copy(options.capture); !written.ok()) return written;
  }
  if (is_live) {
    if (options.wants_vulkan) ask_vulkan(survey, options.settings);
    if (sim::is_simulated(options.settings))
      put_simulator_in_place_of_npu(survey, sim::options_of(options.settings).chip);
    if (Status asked = ask_npu(survey, options.settings); !asked.ok()) return asked;
  } else if (survey.files.has_shown_nothing()) {
    survey.hardware.warnings.emplace_back(
        "this folder holds none of a device's files: is it the tree's root?");
  }
  conclude(survey);
  return std::move(survey.hardware);
}

}  // namespace hexatile::detect
