#include "tool/detect/live.h"
#include "tool/detect/scan.h"
#include "tool/detect/text.h"

namespace hexatile::detect {
namespace {

constexpr uint32_t kRegistryLimitMib = 128;
constexpr const char* kInstallDriver =
    "install Qualcomm's Hexagon NPU driver, from Windows Update or the laptop's maker";

void name_chip_in(Survey& survey, std::string_view source, std::string_view text) {
  if (!mentions(text, "snapdragon")) return;
  for (const std::string_view word : split(text, " ")) {
    const bool is_sku =
        word.size() >= 8 && (word[0] == 'X' || word[0] == 'x') && parse_count(word.substr(1, 1));
    if (is_sku || find_soc(word) != nullptr) survey.name_chip(source, word);
  }
  if (mentions(text, "8cx gen 3")) survey.name_chip(source, "SC8280XP");
}

void survey_processors(Survey& survey, const Registry& registry) {
  Cpu& cpu = survey.hardware.cpu;
  const std::string key = fmt::format("{}\\0", kProcessorsKey);
  const std::string source = fmt::format("HKLM\\{}", key);
  cpu.name = trimmed(registry.get(key, "ProcessorNameString"));
  cpu.cores = cpu.threads = registry.keys_with(kProcessorsKey, "ProcessorNameString").size();
  if (cpu.name.empty()) return;
  survey.note("cpu", source, cpu.name);
  name_chip_in(survey, source, cpu.name);
  // Not this program's own architecture, which Windows may be emulating.
  const bool is_arm = mentions(cpu.name, "snapdragon") || registry.get(key, "Identifier").starts_with("ARM");
  survey.hardware.arch = is_arm ? "arm64" : "x64";
}

void survey_accelerators(Survey& survey, const Registry& registry) {
  for (const std::string& key : registry.keys_with(kDevicesKey, "ClassGUID")) {
    if (lower_case(registry.get(key, "ClassGUID")) != kAcceleratorClass) continue;
    std::string name = registry.get(key, "FriendlyName");
    if (name.empty()) name = registry.get(key, "DeviceDesc");
    name.erase(0, name.rfind(';') + 1);  // "@oem1.inf,%token%;the name"
    const std::string id = key.substr(kDevicesKey.size() + 1);
    const std::string source = "device " + upper_case(id);
    survey.note("npu", source, name);
    if (!mentions(id, "qcom") && !mentions(name, "hexagon")) continue;
    survey.has_dsp = true;
    name_chip_in(survey, source, name);
    const std::string problem = registry.get(key, "Problem");
    if (parse_count(registry.get(key, "ConfigFlags")).value_or(0) % 2 == 1 || problem == "22") {
      survey.hinder(Obstacle::kStopped, "the NPU is disabled",
                    "enable it in Device Manager, under Neural Processors");
    } else if (!problem.empty()) {
      survey.hinder(Obstacle::kStopped,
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

void survey_service(Survey& survey, const Registry& registry, const std::string& windows) {
  const std::string source = fmt::format("HKLM\\{}", kServiceKey);
  const std::string image = registry.get(kServiceKey, "ImagePath");
  survey.note("driver", source, image.empty() ? "no such service" : image);
  if (image.empty()) {
    survey.library = {Obstacle::kNoLibrary,
                      "the NPU's driver is not installed: there is no service qcnspmcdm", kInstallDriver};
    return;
  }
  survey.has_dsp = true;
  constexpr std::string_view kDisabled = "4";
  if (registry.get(kServiceKey, "Start") == kDisabled) {
    survey.hinder(Obstacle::kStopped, "the NPU's service, qcnspmcdm, is disabled",
                  "as administrator, run `sc config qcnspmcdm start= demand` and restart Windows");
  }
  // The driver store keeps stale copies too, so only the service's own folder counts.
  const std::string library = folder_of(image, windows) + "/libcdsprpc.dll";
  const bool exists = !survey.files.find(library).empty();
  survey.note("driver", library, exists ? "present" : "missing");
  if (!exists) {
    survey.library = {Obstacle::kNoLibrary, "the installed NPU driver has no libcdsprpc.dll",
                      fmt::format("update the driver: {}", kInstallDriver)};
  }
}

}  // namespace

Result<bool> survey_windows(Survey& survey) {
  FileTree& files = survey.files;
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
      if (!files.trouble().ok()) return files.trouble();
      if (!imported.ok()) {
        return Status::error("{} is not a registry export: {}", path.substr(1), imported.message());
      }
      files.remember(path, Registry().exported());
    }
  }
  files.remember("/registry.reg", registry.exported());
  survey.hardware.platform = Platform::kWindows;
  survey_processors(survey, registry);
  if (files.is_live()) live::complete(survey.hardware.cpu);
  survey_accelerators(survey, registry);
  survey_service(survey, registry, windows);
  // Graphics drivers install the loader.
  if (const std::string loader = files.find_first({windows + "/System32/vulkan-1.dll"}); !loader.empty()) {
    survey.hardware.vulkan = {.usable = true, .library = loader};
    survey.note("vulkan", loader, "present");
  }
  return true;
}

}  // namespace hexatile::detect
