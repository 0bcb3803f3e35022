#include <array>
#include <map>

#include "tool/detect/live.h"
#include "tool/detect/scan.h"
#include "tool/detect/text.h"

namespace hexatile::detect {
namespace {

// ro.board.platform is left out: chips with different NPUs share one.
constexpr std::array kWanted = {"ro.soc.manufacturer", "ro.soc.model", "ro.product.cpu.abi",
                                "ro.hardware.vulkan"};

// In the order in which Android loads them: a later one wins.
constexpr std::array kPropertyFiles = {"/default.prop",
                                       "/build.prop",
                                       "/system/build.prop",
                                       "/system/system/build.prop",
                                       "/system_ext/etc/build.prop",
                                       "/system/vendor/build.prop",
                                       "/vendor/default.prop",
                                       "/vendor/build.prop",
                                       "/vendor/odm/etc/build.prop",
                                       "/odm/build.prop",
                                       "/odm/etc/build.prop",
                                       "/product/build.prop",
                                       "/product/etc/build.prop"};

using Properties = std::map<std::string, std::string>;

std::string_view unwrapped(std::string_view text) {
  for (const std::string_view pattern : {"[*]", "\"*\"", "'*'"}) {
    if (matches(pattern, text)) return trimmed(text.substr(1, text.size() - 2));
  }
  return text;
}

// Takes "name=value", and getprop's "[name]: [value]".
void parse_properties(std::string_view text, Properties& properties) {
  for (const std::string_view line : split(text, "\r\n")) {
    const auto [name, value] = halves(line, line.starts_with('[') ? ':' : '=');
    const std::string key = lower_case(unwrapped(name));
    const std::string_view bare = unwrapped(halves(value, '#').first);
    if (!bare.empty() && std::ranges::count(kWanted, key) != 0) properties[key] = bare;
  }
}

std::optional<Properties> properties_of(FileTree& files) {
  if (files.is_live() && live::platform() != Platform::kAndroid) return {};
  Properties properties;
  bool is_android = files.is_live();
  if (files.is_live()) {
    for (const char* name : kWanted) properties[name] = live::property(name);
  } else {
    for (const char* path : kPropertyFiles) {
      if (files.find(path).empty()) continue;
      is_android = true;
      parse_properties(files.read(path), properties);
      files.remember(path, "");
    }
  }
  if (!is_android) return {};
  // Other properties may be personal, so a capture gets only these.
  std::string text;
  for (const auto& [name, value] : properties) text += fmt::format("{}={}\n", name, value);
  files.remember("/vendor/build.prop", text);
  return properties;
}

void survey_vulkan(Survey& survey, const std::string& driver_name) {
  const std::string library =
      survey.files.find_first({"/vendor/lib64/hw/vulkan.*.so", "/system/lib64/libvulkan.so"});
  if (library.empty() && driver_name.empty()) return;
  survey.hardware.vulkan = {.usable = true, .library = library};
  survey.note("vulkan", library.empty() ? "ro.hardware.vulkan" : library,
              library.empty() ? driver_name : "present");
}

}  // namespace

bool survey_android(Survey& survey) {
  std::optional<Properties> found = properties_of(survey.files);
  if (!found) return false;
  Properties& properties = *found;
  survey.hardware.platform = Platform::kAndroid;
  survey_cpuinfo(survey);
  if (const std::string& abi = properties["ro.product.cpu.abi"]; !abi.empty()) {
    survey.hardware.arch = abi == "x86_64" ? "x64" : abi.substr(0, abi.find('-'));
    survey.note("platform", "ro.product.cpu.abi", abi);
  }
  const std::string& maker = properties["ro.soc.manufacturer"];
  if (!maker.empty()) survey.note("chip", "ro.soc.manufacturer", maker);
  survey.name_chip("ro.soc.model", properties["ro.soc.model"]);
  // The property came with Android 12.
  if (survey.hardware.npu.soc.empty()) survey_kernel_chip_names(survey);

  survey_remote_processors(survey);
  const Nodes nodes = survey_nodes(survey);
  if (nodes.first.empty()) {
    survey.hinder(Obstacle::kNoNode, "the compute DSP has no FastRPC node in /dev",
                  "restart the device; a custom kernel needs the vendor's FastRPC driver");
  } else if (nodes.is_denied) {
    survey.hardware.warnings.push_back(fmt::format(
        "{} is not readable; the driver can still reach the NPU if the vendor's DSP service lets it",
        nodes.first));
  }
  const std::string library = survey.files.find_first(
      {"/vendor/lib64/libcdsprpc.so", "/system/vendor/lib64/libcdsprpc.so", "/odm/lib64/libcdsprpc.so"});
  if (library.empty()) {
    survey.note("driver", "/vendor/lib64", "no libcdsprpc.so");
    survey.library = {Obstacle::kNoLibrary, "the FastRPC library, /vendor/lib64/libcdsprpc.so, is missing",
                      "it comes with the vendor's firmware, so install that; an app must also name it in "
                      "<uses-native-library>"};
  } else {
    survey.note("driver", library, "present");
    survey.has_dsp = survey.has_dsp || !nodes.first.empty();
  }
  survey_vulkan(survey, properties["ro.hardware.vulkan"]);
  return true;
}

}  // namespace hexatile::detect
