#include <array>
#include <map>

#include "tool/detect/live.h"
#include "tool/detect/scan.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

// ro.board.platform is not used, because chips with different NPUs share a value.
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
    if (glob_matches(pattern, text)) return trimmed(text.substr(1, text.size() - 2));
  }
  return text;
}

// Parses "name=value", and getprop's "[name]: [value]".
void parse_properties(std::string_view text, Properties& properties) {
  for (const std::string_view line : split(text, "\r\n")) {
    const auto [name, value] = split_once(line, line.starts_with('[') ? ':' : '=');
    const std::string key = lower_case(unwrapped(name));
    const std::string_view bare = unwrapped(split_once(value, '#').first);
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
      files.record(path, "");
    }
  }
  if (!is_android) return {};
  // Other properties may be personal, so a capture holds only these.
  std::string text;
  for (const auto& [name, value] : properties) text += fmt::format("{}={}\n", name, value);
  files.record("/vendor/build.prop", text);
  return properties;
}

void scan_vulkan(Scan& scan, const std::string& driver_name) {
  const std::string library =
      scan.files.find_first({"/vendor/lib64/hw/vulkan.*.so", "/system/lib64/libvulkan.so"});
  if (library.empty() && driver_name.empty()) return;
  scan.hardware.vulkan = {.usable = true, .library = library};
  scan.add_evidence("vulkan", library.empty() ? "ro.hardware.vulkan" : library,
                    library.empty() ? driver_name : "present");
}

}  // namespace

bool scan_android(Scan& scan) {
  std::optional<Properties> found = properties_of(scan.files);
  if (!found) return false;
  Properties& properties = *found;
  scan.hardware.platform = Platform::kAndroid;
  scan_cpuinfo(scan);
  if (const std::string& abi = properties["ro.product.cpu.abi"]; !abi.empty()) {
    scan.hardware.arch = abi == "x86_64" ? "x64" : abi.substr(0, abi.find('-'));
    scan.add_evidence("platform", "ro.product.cpu.abi", abi);
  }
  const std::string& maker = properties["ro.soc.manufacturer"];
  if (!maker.empty()) scan.add_evidence("chip", "ro.soc.manufacturer", maker);
  scan.identify_chip("ro.soc.model", properties["ro.soc.model"]);
  // ro.soc.model exists from Android 12.
  if (scan.hardware.npu.soc.empty()) scan_kernel_chip_names(scan);

  scan_remote_processors(scan);
  const Nodes nodes = scan_nodes(scan);
  if (nodes.first.empty()) {
    scan.add_device_problem(ProblemCode::kNoNode, "the compute DSP has no FastRPC node in /dev",
                            "restart the device; a custom kernel needs the vendor's FastRPC driver");
  } else if (nodes.is_denied) {
    scan.hardware.warnings.push_back(fmt::format(
        "{} is not readable; the driver can still reach the NPU if the vendor's DSP service lets it",
        nodes.first));
  }
  const std::string library = scan.files.find_first(
      {"/vendor/lib64/libcdsprpc.so", "/system/vendor/lib64/libcdsprpc.so", "/odm/lib64/libcdsprpc.so"});
  if (library.empty()) {
    scan.add_evidence("driver", "/vendor/lib64", "no libcdsprpc.so");
    scan.library_problem = {
        ProblemCode::kNoLibrary, "the FastRPC library, /vendor/lib64/libcdsprpc.so, is missing",
        "it comes with the vendor's firmware, so install that; an app must also name it in "
        "<uses-native-library>"};
  } else {
    scan.add_evidence("driver", library, "present");
    scan.has_dsp = scan.has_dsp || !nodes.first.empty();
  }
  scan_vulkan(scan, properties["ro.hardware.vulkan"]);
  return true;
}

}  // namespace hexatile::tool::detect
