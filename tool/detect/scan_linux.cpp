#include "tool/detect/scan.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

std::string find_library(FileTree& files, std::string_view name) {
  for (const char* folder : {"/usr/lib/*-linux-gnu", "/lib/*-linux-gnu", "/usr/lib64", "/lib64", "/usr/lib",
                             "/lib", "/usr/local/lib", "/usr/local/lib/*-linux-gnu", "/usr/local/lib64"}) {
    std::string path = files.find_first({fmt::format("{}/{}", folder, name)});
    if (!path.empty()) return path;
  }
  return {};
}

void scan_library(Scan& scan) {
  std::string library = find_library(scan.files, "libcdsprpc.so.1");
  if (library.empty()) library = find_library(scan.files, "libcdsprpc.so");
  if (!library.empty()) return scan.add_evidence("driver", library, "present");
  scan.add_evidence("driver", "/usr/lib", "no libcdsprpc.so.1 or libcdsprpc.so");
  scan.library_problem = {
      ProblemCode::kNoLibrary, "the FastRPC library, libcdsprpc.so.1, is not installed",
      "install the distribution's FastRPC package (qcom-fastrpc1 on Qualcomm's Ubuntu), or build "
      "github.com/qualcomm/fastrpc"};
}

// Opening a session needs these files, although a capability query does not.
void scan_session_needs(Scan& scan) {
  const std::string shell = scan.files.find_first({"/usr/share/qcom/*/*/*/dsp/cdsp/fastrpc_shell_unsigned_3",
                                                   "/usr/lib/rfsa/adsp/fastrpc_shell_unsigned_3",
                                                   "/usr/lib/dsp/fastrpc_shell_unsigned_3",
                                                   "/usr/lib/dsp/cdsp/fastrpc_shell_unsigned_3"});
  if (shell.empty()) {
    scan.hardware.warnings.emplace_back(
        "fastrpc_shell_unsigned_3 is in none of its usual folders, and no session opens without it: install "
        "the hexagon-dsp-binaries that match this board's firmware");
  } else {
    scan.add_evidence("driver", shell, "present");
  }
  if (scan.files.is_denied("/dev/dma_heap/system")) {
    scan.hardware.warnings.emplace_back(
        "/dev/dma_heap/system is not readable, so large buffers may fail: FastRPC's udev rules open it to "
        "the group fastrpc");
  }
}

void scan_vulkan(Scan& scan) {
  const std::string loader = find_library(scan.files, "libvulkan.so.1");
  if (loader.empty()) return;
  for (const char* pattern : {"/usr/share/vulkan/icd.d/*.json", "/etc/vulkan/icd.d/*.json"}) {
    for (const std::string& driver : scan.files.find(pattern)) {
      if (icontains(driver, "/lvp_") || icontains(driver, "swiftshader")) continue;  // software renderers
      scan.hardware.vulkan = {.usable = true, .library = loader};
      return scan.add_evidence("vulkan", driver, "a driver is installed");
    }
  }
}

}  // namespace

void scan_linux(Scan& scan) {
  scan.hardware.platform = Platform::kLinux;
  scan_cpuinfo(scan);
  scan_kernel_chip_names(scan);
  scan_remote_processors(scan);
  const Nodes nodes = scan_nodes(scan);
  if (nodes.first.empty()) {
    scan.add_device_problem(
        ProblemCode::kNoNode, "the compute DSP has no FastRPC node, /dev/fastrpc-cdsp",
        "as root, run `modprobe fastrpc`, and check that the device tree enables the cdsp; in a "
        "container, pass /dev/fastrpc-cdsp and /dev/dma_heap/system in");
  } else if (nodes.is_denied) {
    scan.add_device_problem(
        ProblemCode::kDenied, fmt::format("permission to read {} is denied", nodes.first),
        "run `sudo usermod -aG fastrpc $USER` and log in again; if the node is not in that group, "
        "install the udev rules of FastRPC 1.0.6 or later");
  }
  scan_library(scan);
  if (scan.has_dsp) scan_session_needs(scan);
  scan_vulkan(scan);
}

}  // namespace hexatile::tool::detect
