#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"
#include "base/status.h"
#include "tool/detect/chip_table.h"

// A machine's hardware, with the evidence for it. Unknown numbers are 0 and unknown strings are empty.
namespace hexatile::tool::detect {

enum class Platform : uint8_t { kLinux, kAndroid, kWindows };

// Why an NPU that is present cannot be used.
enum class ProblemCode : uint8_t {
  kNone,
  kTooOld,
  kStopped,
  kNoNode,
  kDenied,
  kNoLibrary,
  kBadLibrary,
  kDriverHung,
  kDriverCrashed,
};

struct Problem {
  ProblemCode code = ProblemCode::kNone;
  std::string message;
  std::string fix;

  explicit operator bool() const { return code != ProblemCode::kNone; }
};

// The names in the catalog and the JSON report, such as "android" and "no_library".
std::string_view name_of(Platform platform);
std::string_view name_of(ProblemCode code);

struct Cpu {
  std::string name;
  uint32_t cores = 0;
  uint32_t threads = 0;
  std::vector<std::string> isa;  // the extensions that matter to inference
};

struct Vulkan {
  bool usable = false;  // a GPU, not a software renderer
  std::string device;
  std::string vendor;
  std::string version;
  std::string library;
  bool integrated = true;
  uint64_t memory_bytes = 0;  // dedicated memory of a discrete GPU
};

struct Npu {
  bool present = false;
  bool usable = false;  // no problem was found; only opening a session proves that it works
  bool simulated = false;
  bool driver_answered = false;  // `version` is from the driver, not from the chip table
  uint32_t version = 0;          // 73 is v73
  uint32_t vtcm_mib = 0;
  uint32_t hvx_units = 0;
  std::string soc;             // "SM8650"
  const Soc* known = nullptr;  // its row in the chip table
  Problem problem;
};

struct Evidence {
  std::string topic;   // platform, cpu, memory, chip, npu, driver or vulkan
  std::string source;  // a path on the device, a property, a registry key or a call
  std::string finding;
};

struct Hardware {
  Platform platform = Platform::kLinux;
  std::string arch;  // "arm64" or "x64"
  Cpu cpu;
  uint64_t ram_total_bytes = 0;
  uint64_t ram_available_bytes = 0;
  Vulkan vulkan;
  Npu npu;
  std::vector<Evidence> evidence;
  std::vector<std::string> warnings;  // possible problems of an NPU that counts as usable
};

struct DetectOptions {
  Settings settings;              // with --simulate, the simulated driver is queried
  std::filesystem::path sysroot;  // a device's file tree to read instead of this machine
  std::filesystem::path capture;  // a new folder for a copy of the files read, usable as a sysroot
  bool wants_vulkan = true;       // loading a Vulkan driver is slow
};

// Drivers are loaded in a child process with a timeout, so call this before starting threads. It fails only
// for a sysroot or a capture that cannot be read or written, or a simulator that does not start.
Result<Hardware> detect_hardware(const DetectOptions& options = {});

}  // namespace hexatile::tool::detect
