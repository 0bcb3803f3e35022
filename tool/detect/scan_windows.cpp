#include "tool/detect/live.h"
#include "tool/detect/scan.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

constexpr uint32_t kRegistryLimitMib = 128;
constexpr const char* kInstallDriver =
    "install Qualcomm's Hexagon NPU driver, from Windows Update or the laptop's maker";

void identify_chip_in(Scan& scan, std::string_view source, std::string_view text) {
  if (!icontains(text, "snapdragon")) return;
  for (const std::string_view word : split(text, " ")) {
    const bool is_sku =
        word.size() >= 8 && (word[0] == 'X' || word[0] == 'x') && parse_count(word.substr(1, 1));
    if (is_sku || find_soc(word) != nullptr) scan.identify_chip(source, word);
  }
  if (icontains(text, "8cx gen 3")) scan.identify_chip(source, "SC8280XP");
}

void scan_processors(Scan& scan, const Registry& registry) {
  Cpu& cpu = scan.hardware.cpu;
  const std::string key = fmt::format("{}\\0", kProcessorsKey);
  const std::string source = fmt::format("HKLM\\{}", key);
  cpu.name = trimmed(registry.get(key, "ProcessorNameString"));
  cpu.cores = cpu.threads = registry.keys_with(kProcessorsKey, "ProcessorNameString").size();
  if (cpu.name.empty()) return;
  scan.add_evidence("cpu", source, cpu.name);
  identify_chip_in(scan, source, cpu.name);
  // This program's own architecture is no guide, because Windows may be emulating it.
  const bool is_arm = icontains(cpu.name, "snapdragon") || registry.get(key, "Identifier").starts_with("ARM");
  scan.hardware.arch = is_arm ? "arm64" : "x64";
}

void scan_accelerators(Scan& scan, const Registry& registry) {
  for (const std::string& key : registry.keys_with(kDevicesKey, "ClassGUID")) {
    if (lower_case(registry.get(key, "ClassGUID")) != kAcceleratorClass) continue;
    std::string name = registry.get(key, "FriendlyName");
    if (name.empty()) name = registry.get(key, "DeviceDesc");
    name.erase(0, name.rfind(';') + 1);  // "@oem1.inf,%token%;the name"
    const std::string id = key.substr(kDevicesKey.size() + 1);
    const std::string source = "device " + upper_case(id);
    scan.add_evidence("npu", source, name);
    if (!icontains(id, "qcom") && !icontains(name, "hexagon")) continue;
    scan.has_dsp = true;
    identify_chip_in(scan, source, name);
    const std::string problem = registry.get(key, "Problem");
    if (parse_count(registry.get(key, "ConfigFlags")).value_or(0) % 2 == 1 || problem == "22") {
      scan.add_device_problem(ProblemCode::kStopped, "the NPU is disabled",
                              "enable it in Device Manager, under Neural Processors");
    } else if (!problem.empty()) {
      scan.add_device_problem(ProblemCode::kStopped,
                              fmt::format("the NPU did not start: Device Manager shows code {}", problem),
                              fmt::format("restart Windows; if that does not help, {}", kInstallDriver));
    }
  }
}

// "\SystemRoot\System32\DriverStore\FileRepository\x\y.sys" gives
// "<windows>/System32/DriverStore/FileRepository/x".
std::string folder_of(std::string image, const std::string& windows) {
  std::erase(image, '"');
  std::ranges::replace(image, '\\', '/');
  image.erase(std::min(image.rfind('/'), image.size()));
  const size_t inside = lower_case(image).find("system32/");
  if (inside != std::string::npos) return fmt::format("{}/{}", windows, image.substr(inside));
  return image.substr(image.find(':') + 1);
}

void scan_service(Scan& scan, const Registry& registry, const std::string& windows) {
  const std::string source = fmt::format("HKLM\\{}", kServiceKey);
  const std::string image = registry.get(kServiceKey, "ImagePath");
  scan.add_evidence("driver", source, image.empty() ? "no such service" : image);
  if (image.empty()) {
    scan.library_problem = {ProblemCode::kNoLibrary,
                            "the NPU's driver is not installed: there is no service qcnspmcdm",
                            kInstallDriver};
    return;
  }
  scan.has_dsp = true;
  constexpr std::string_view kDisabled = "4";
  if (registry.get(kServiceKey, "Start") == kDisabled) {
    scan.add_device_problem(ProblemCode::kStopped, "the NPU's service, qcnspmcdm, is disabled",
                            "as administrator, run `sc config qcnspmcdm start= demand` and restart Windows");
  }
  // The driver store also keeps old copies, so only the service's own folder is checked.
  const std::string library = folder_of(image, windows) + "/libcdsprpc.dll";
  const bool exists = !scan.files.find(library).empty();
  scan.add_evidence("driver", library, exists ? "present" : "missing");
  if (!exists) {
    scan.library_problem = {ProblemCode::kNoLibrary, "the installed NPU driver has no libcdsprpc.dll",
                            fmt::format("update the driver: {}", kInstallDriver)};
  }
}

}  // namespace

Result<bool> scan_windows(Scan& scan) {
  FileTree& files = scan.files;
  Registry registry;
  std::string windows = "/Windows";
  if (files.is_live()) {
    if (live::platform() != Platform::kWindows) return false;
    registry = live::registry();
    windows = live::windows_folder();
  } else {
    const std::vector<std::string> exports = files.find("/*.reg");
    if (exports.empty()) return false;
    for (const std::string& path : exports) {
      const Status imported = registry.import(files.read(path, kRegistryLimitMib));
      if (!files.error().ok()) return files.error();
      if (!imported.ok()) {
        return Status::error("{} is not a registry export: {}", path.substr(1), imported.message());
      }
      files.record(path, Registry().exported());
    }
  }
  files.record("/registry.reg", registry.exported());
  scan.hardware.platform = Platform::kWindows;
  scan_processors(scan, registry);
  if (files.is_live()) live::add_cpu_details(scan.hardware.cpu);
  scan_accelerators(scan, registry);
  scan_service(scan, registry, windows);
  // Graphics drivers install the loader.
  if (const std::string loader = files.find_first({windows + "/System32/vulkan-1.dll"}); !loader.empty()) {
    scan.hardware.vulkan = {.usable = true, .library = loader};
    scan.add_evidence("vulkan", loader, "present");
  }
  return true;
}

}  // namespace hexatile::tool::detect
