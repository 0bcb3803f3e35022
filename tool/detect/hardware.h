#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"
#include "base/status.h"
#include "tool/detect/chip_table.h"

// What a machine has, and how we know. A number that is unknown is 0, and such a text is empty.
namespace hexatile::detect {

enum class Platform : uint8_t { kLinux, kAndroid, kWindows };

// Why an NPU that is present cannot be used.
enum class Obstacle : uint8_t {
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

// As in the catalog and the JSON report: "android", "no_library".
std::string_view name_of(Platform platform);
std::string_view name_of(Obstacle obstacle);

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
  uint64_t memory_bytes = 0;  // its own, if it is not integrated
};

struct Npu {
  bool present = false;
  bool usable = false;  // nothing known stands in the way; only opening a session proves it
  bool simulated = false;
  bool driver_answered = false;  // then `version` is the driver's, not the table's
  uint32_t version = 0;          // 73 is v73
  uint32_t vtcm_mib = 0;
  uint32_t hvx_units = 0;
  std::string soc;             // "SM8650"
  const Soc* known = nullptr;  // its row in the chip table
  Obstacle obstacle = Obstacle::kNone;
  std::string problem;  // one line each, set with `obstacle`
  std::string fix;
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
  std::vector<std::string> warnings;  // what may go wrong although the NPU counts as usable
};

struct DetectOptions {
  Settings settings;              // under `simulate`, the NPU is what the simulated driver reports
  std::filesystem::path sysroot;  // a device's file tree to read instead of this machine
  std::filesystem::path capture;  // a new folder that gets what was read, to serve as a sysroot
  bool wants_vulkan = true;       // starting a Vulkan driver takes a moment
};

// Drivers are loaded in a child process with a deadline, so call this before starting threads. It fails only
// for a sysroot or a capture that cannot be read or written, or a simulator that does not start.
Result<Hardware> detect_hardware(const DetectOptions& options = {});

// Windows has no fork, so that child is this program again. Its main calls this first: in the child it does
// not return, and elsewhere it does nothing.
void serve_as_detection_child();

}  // namespace hexatile::detect
