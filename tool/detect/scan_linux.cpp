#include "tool/detect/scan.h"
#include "tool/detect/text.h"

namespace hexatile::detect {
namespace {

std::string find_library(FileTree& files, std::string_view name) {
  for (const char* folder : {"/usr/lib/*-linux-gnu", "/lib/*-linux-gnu", "/usr/lib64", "/lib64", "/usr/lib",
                             "/lib", "/usr/local/lib", "/usr/local/lib/*-linux-gnu", "/usr/local/lib64"}) {
    std::string path = files.find_first({fmt::format("{}/{}", folder, name)});
    if (!path.empty()) return path;
  }
  return {};
}

void survey_library(Survey& survey) {
  std::string library = find_library(survey.files, "libcdsprpc.so.1");
  if (library.empty()) library = find_library(survey.files, "libcdsprpc.so");
  if (!library.empty()) return survey.note("driver", library, "present");
  survey.note("driver", "/usr/lib", "no libcdsprpc.so.1 or libcdsprpc.so");
  survey.library = {
      Obstacle::kNoLibrary, "the FastRPC library, libcdsprpc.so.1, is not installed",
      "install the distribution's FastRPC package (qcom-fastrpc1 on Qualcomm's Ubuntu), or build "
      "github.com/qualcomm/fastrpc"};
}

// A session needs these, though a capability query does not.
void survey_session_needs(Survey& survey) {
  const std::string shell = survey.files.find_first(
      {"/usr/share/qcom/*/*/*/dsp/cdsp/fastrpc_shell_unsigned_3",
       "/usr/lib/rfsa/adsp/fastrpc_shell_unsigned_3", "/usr/lib/dsp/fastrpc_shell_unsigned_3",
       "/usr/lib/dsp/cdsp/fastrpc_shell_unsigned_3"});
  if (shell.empty()) {
    survey.hardware.warnings.emplace_back(
        "fastrpc_shell_unsigned_3 is in none of its usual folders, and no session opens without it: install "
        "the hexagon-dsp-binaries that match this board's firmware");
  } else {
    survey.note("driver", shell, "present");
  }
  if (survey.files.is_denied("/dev/dma_heap/system")) {
    survey.hardware.warnings.emplace_back(
        "/dev/dma_heap/system is not readable, so large buffers may fail: FastRPC's udev rules open it to "
        "the "
        "group fastrpc");
  }
}

void survey_vulkan(Survey& survey) {
  const std::string loader = find_library(survey.files, "libvulkan.so.1");
  if (loader.empty()) return;
  for (const char* pattern : {"/usr/share/vulkan/icd.d/*.json", "/etc/vulkan/icd.d/*.json"}) {
    for (const std::string& driver : survey.files.find(pattern)) {
      if (mentions(driver, "/lvp_") || mentions(driver, "swiftshader")) continue;  // software renderers
      survey.hardware.vulkan = {.usable = true, .library = loader};
      return survey.note("vulkan", driver, "a driver is installed");
    }
  }
}

}  // namespace

void survey_linux(Survey& survey) {
  survey.hardware.platform = Platform::kLinux;
  survey_cpuinfo(survey);
  survey_kernel_chip_names(survey);
  survey_remote_processors(survey);
  const Nodes nodes = survey_nodes(survey);
  if (nodes.first.empty()) {
    survey.hinder(Obstacle::kNoNode, "the compute DSP has no FastRPC node, /dev/fastrpc-cdsp",
                  "as root, run `modprobe fastrpc`, and check that the device tree enables the cdsp; in a "
                  "container, pass /dev/fastrpc-cdsp and /dev/dma_heap/system in");
  } else if (nodes.is_denied) {
    survey.hinder(Obstacle::kDenied, fmt::format("permission to read {} is denied", nodes.first),
                  "run `sudo usermod -aG fastrpc $USER` and log in again; if the node is not in that group, "
                  "install the udev rules of FastRPC 1.0.6 or later");
  }
  survey_library(survey);
  if (survey.has_dsp) survey_session_needs(survey);
  survey_vulkan(survey);
}

}  // namespace hexatile::detect
