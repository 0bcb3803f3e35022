#pragma once

#include "tool/detect/file_tree.h"
#include "tool/detect/hardware.h"

namespace hexatile::tool::detect {

// The state of detection. A system's files, properties and registry fill it first, and then its drivers.
struct Scan {
  FileTree files;
  Hardware hardware;
  bool has_dsp = false;     // the system shows a compute DSP, running or not
  Problem device_problem;   // the first reason why the driver cannot reach the DSP
  Problem library_problem;  // why the driver's library cannot be used

  void add_evidence(std::string_view topic, std::string_view source, std::string_view finding);
  // Keeps the first name that is in the chip table or, failing that, the first name.
  void identify_chip(std::string_view source, std::string_view name);
  void add_device_problem(ProblemCode code, std::string message, std::string fix);
};

// These two return false if the files are another system's.
bool scan_android(Scan& scan);
Result<bool> scan_windows(Scan& scan);
void scan_linux(Scan& scan);

// The Linux kernel's files, which Android has too.
void scan_cpuinfo(Scan& scan);
void scan_kernel_chip_names(Scan& scan);
void scan_remote_processors(Scan& scan);
struct Nodes {
  std::string first;  // the compute DSP's first FastRPC device node, or empty
  bool is_denied = true;
};
Nodes scan_nodes(Scan& scan);

// These load a driver in a child process. Its answers replace what the files suggested.
void query_vulkan(Scan& scan, const Settings& settings);
Status query_npu(Scan& scan, const Settings& settings);

}  // namespace hexatile::tool::detect
