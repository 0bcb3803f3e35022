// Reads /proc, /sys and /dev, on Linux and Android.
#include <array>
#include <set>

#include "tool/detect/scan.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

// Each instruction set's name in /proc/cpuinfo, and in our report.
constexpr std::array<std::pair<std::string_view, std::string_view>, 12> kExtensions = {
    {{"asimd", "neon"},
     {"asimdhp", "fp16"},
     {"asimddp", "dotprod"},
     {"i8mm", "i8mm"},
     {"bf16", "bf16"},
     {"sve", "sve"},
     {"sve2", "sve2"},
     {"sme", "sme"},
     {"avx", "avx"},
     {"avx2", "avx2"},
     {"avx512f", "avx512f"},
     {"avx512_vnni", "avx512_vnni"}}};

// The device tree ends its strings with NUL.
std::vector<std::string_view> strings_in(std::string_view text) { return split(text, {"\0\n", 2}); }

std::string first_string(FileTree& files, const std::string& path) {
  const std::string text = files.read(path);
  const std::vector<std::string_view> strings = strings_in(text);
  return strings.empty() ? "" : std::string(strings[0]);
}

}  // namespace

void scan_cpuinfo(Scan& scan) {
  Cpu& cpu = scan.hardware.cpu;
  const std::string text = scan.files.read("/proc/cpuinfo");
  std::string without_serial_number;
  std::set<std::pair<std::string_view, std::string_view>> cores;
  std::string_view package;
  for (const std::string_view line : split(text, "\r\n")) {
    const auto [name, value] = split_once(line, ':');
    if (name != "Serial") without_serial_number.append(line).push_back('\n');
    if (name == "processor") ++cpu.threads;
    if (name == "physical id") package = value;
    if (name == "core id") cores.emplace(package, value);
    if (name == "vendor_id") scan.hardware.arch = "x64";
    if (name == "Hardware" || (name == "model name" && cpu.name.empty())) cpu.name = value;
    if ((name == "Features" || name == "flags") && cpu.isa.empty()) {
      const std::vector<std::string_view> flags = split(value, " ");
      for (const auto& [flag, usual] : kExtensions) {
        if (std::ranges::count(flags, flag) != 0) cpu.isa.emplace_back(usual);
      }
    }
  }
  if (text.empty()) return;
  cpu.cores = cores.empty() ? cpu.threads : cores.size();
  scan.files.record("/proc/cpuinfo", without_serial_number);
  scan.add_evidence("cpu", "/proc/cpuinfo", fmt::format("{} processors", cpu.threads));
}

void scan_kernel_chip_names(Scan& scan) {
  // This file names the exact part. The device tree may give only its family.
  constexpr const char* kMachine = "/sys/devices/soc0/machine";
  const std::string machine = first_string(scan.files, kMachine);
  if (find_soc(machine) != nullptr) scan.identify_chip(kMachine, machine);

  const std::string path =
      scan.files.find_first({"/sys/firmware/devicetree/base/compatible", "/proc/device-tree/compatible"});
  const std::string compatible = path.empty() ? "" : scan.files.read(path);
  // Board names have a hyphen. They are tried last, because a board may be named after a related chip.
  const std::vector<std::string_view> names = strings_in(compatible);
  for (const bool wants_board : {false, true}) {
    for (const std::string_view name : names) {
      const bool is_board = name.find('-') != std::string_view::npos;
      if (is_board == wants_board && name.starts_with("qcom,") && find_soc(name) != nullptr)
        scan.identify_chip(path, name);
    }
  }
  // Older kernels: "Qualcomm Technologies, Inc SM8250".
  const std::string& hardware = scan.hardware.cpu.name;
  if (icontains(hardware, "qualcomm")) {
    const std::string_view last_word = split(hardware, " ").back();
    if (find_soc(last_word) != nullptr) scan.identify_chip("/proc/cpuinfo", last_word);
  }
  if (!names.empty()) scan.identify_chip(path, names.back());
}

void scan_remote_processors(Scan& scan) {
  for (const std::string& name_file : scan.files.find("/sys/class/remoteproc/*/name")) {
    const std::string folder = name_file.substr(0, name_file.rfind('/'));
    const std::string name = first_string(scan.files, name_file);
    const std::string firmware = first_string(scan.files, folder + "/firmware");
    // Some kernels name the processor by its address, so the firmware's name is checked too.
    const std::string names = name + " " + firmware.substr(firmware.rfind('/') + 1);
    if (!icontains(names, "cdsp")) continue;
    const std::string state = first_string(scan.files, folder + "/state");
    scan.has_dsp = true;
    scan.add_evidence("npu", folder, fmt::format("{}: {}", name, state.empty() ? "state unknown" : state));
    const bool is_second_npu = icontains(names, "cdsp1");
    if (is_second_npu || state.empty() || state == "running" || state == "attached") continue;
    scan.add_device_problem(
        ProblemCode::kStopped, fmt::format("the compute DSP is not running: its state is {}", state),
        scan.hardware.platform == Platform::kAndroid
            ? "restart the device"
            : fmt::format("as root, run `echo start > {}/state`; if that fails, `dmesg` says why, and "
                          "most often /lib/firmware/{} is missing",
                          folder, firmware.empty() ? "qcom" : firmware));
  }
}

Nodes scan_nodes(Scan& scan) {
  Nodes nodes;
  // On older kernels the adsprpc nodes also serve the compute DSP.
  for (const char* path :
       {"/dev/fastrpc-cdsp", "/dev/fastrpc-cdsp-secure", "/dev/adsprpc-smd", "/dev/adsprpc-smd-secure"}) {
    if (scan.files.find(path).empty()) continue;
    const bool is_denied = scan.files.is_denied(path);
    scan.add_evidence("npu", path, is_denied ? "access denied" : "readable");
    scan.has_dsp = scan.has_dsp || icontains(path, "cdsp");
    if (nodes.first.empty()) nodes.first = path;
    nodes.is_denied = nodes.is_denied && is_denied;
  }
  if (nodes.first.empty()) scan.add_evidence("npu", "/dev", "no FastRPC node for a compute DSP");
  return nodes;
}

}  // namespace hexatile::tool::detect
