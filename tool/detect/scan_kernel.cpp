// What the Linux kernel shows, on Android too.
#include <array>
#include <set>

#include "tool/detect/scan.h"
#include "tool/detect/text.h"

namespace hexatile::detect {
namespace {

// The kernel's name, and the usual one.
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

void survey_cpuinfo(Survey& survey) {
  Cpu& cpu = survey.hardware.cpu;
  const std::string text = survey.files.read("/proc/cpuinfo");
  std::string without_serial_number;
  std::set<std::pair<std::string_view, std::string_view>> cores;
  std::string_view package;
  for (const std::string_view line : split(text, "\r\n")) {
    const auto [name, value] = halves(line, ':');
    if (name != "Serial") without_serial_number.append(line).push_back('\n');
    if (name == "processor") ++cpu.threads;
    if (name == "physical id") package = value;
    if (name == "core id") cores.emplace(package, value);
    if (name == "vendor_id") survey.hardware.arch = "x64";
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
  survey.files.remember("/proc/cpuinfo", without_serial_number);
  survey.note("cpu", "/proc/cpuinfo", fmt::format("{} processors", cpu.threads));
}

void survey_kernel_chip_names(Survey& survey) {
  // This is the exact part, where the device tree may give only its family.
  constexpr const char* kMachine = "/sys/devices/soc0/machine";
  const std::string machine = first_string(survey.files, kMachine);
  if (find_soc(machine) != nullptr) survey.name_chip(kMachine, machine);

  const std::string path =
      survey.files.find_first({"/sys/firmware/devicetree/base/compatible", "/proc/device-tree/compatible"});
  const std::string compatible = path.empty() ? "" : survey.files.read(path);
  // The list goes from the board to the chip's family, and a board may be named after a relative of its chip.
  const std::vector<std::string_view> names = strings_in(compatible);
  for (const bool of_board : {false, true}) {
    for (const std::string_view name : names) {
      const bool is_boards = name.find('-') != std::string_view::npos;
      if (is_boards == of_board && name.starts_with("qcom,") && find_soc(name) != nullptr)
        survey.name_chip(path, name);
    }
  }
  // Older kernels: "Qualcomm Technologies, Inc SM8250".
  const std::string& hardware = survey.hardware.cpu.name;
  if (mentions(hardware, "qualcomm")) {
    const std::string_view last_word = split(hardware, " ").back();
    if (find_soc(last_word) != nullptr) survey.name_chip("/proc/cpuinfo", last_word);
  }
  if (!names.empty()) survey.name_chip(path, names.back());
}

void survey_remote_processors(Survey& survey) {
  for (const std::string& name_file : survey.files.find("/sys/class/remoteproc/*/name")) {
    const std::string folder = name_file.substr(0, name_file.rfind('/'));
    const std::string name = first_string(survey.files, name_file);
    const std::string firmware = first_string(survey.files, folder + "/firmware");
    // Some kernels name it by its address alone.
    const std::string names = name + " " + firmware.substr(firmware.rfind('/') + 1);
    if (!mentions(names, "cdsp")) continue;
    const std::string state = first_string(survey.files, folder + "/state");
    survey.has_dsp = true;
    survey.note("npu", folder, fmt::format("{}: {}", name, state.empty() ? "state unknown" : state));
    const bool is_second_npu = mentions(names, "cdsp1");
    if (is_second_npu || state.empty() || state == "running" || state == "attached") continue;
    survey.hinder(
        Obstacle::kStopped, fmt::format("the compute DSP is not running: its state is {}", state),
        survey.hardware.platform == Platform::kAndroid
            ? "restart the device"
            : fmt::format("as root, run `echo start > {}/state`; if that fails, `dmesg` says why, and "
                          "most often /lib/firmware/{} is missing",
                          folder, firmware.empty() ? "qcom" : firmware));
  }
}

Nodes survey_nodes(Survey& survey) {
  Nodes nodes;
  // Despite their name, the older two carry the compute DSP as well.
  for (const char* path :
       {"/dev/fastrpc-cdsp", "/dev/fastrpc-cdsp-secure", "/dev/adsprpc-smd", "/dev/adsprpc-smd-secure"}) {
    if (survey.files.find(path).empty()) continue;
    const bool is_denied = survey.files.is_denied(path);
    survey.note("npu", path, is_denied ? "access denied" : "readable");
    survey.has_dsp = survey.has_dsp || mentions(path, "cdsp");
    if (nodes.first.empty()) nodes.first = path;
    nodes.is_denied = nodes.is_denied && is_denied;
  }
  if (nodes.first.empty()) survey.note("npu", "/dev", "no FastRPC node for a compute DSP");
  return nodes;
}

}  // namespace hexatile::detect
