#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/device_description.h"
#include "os/process.h"

// Finds llama.cpp and the plugin, and lists their devices.
namespace hexatile::tool {

#ifdef _WIN32
inline constexpr std::string_view kPluginFile = "ggml-hexatile.dll";
#else
inline constexpr std::string_view kPluginFile = "libggml-hexatile.so";
#endif

struct Device {
  std::string name;
  std::string description;

  bool is_ours() const { return description.starts_with(device_description::kOurs); }
  // The rest are for our devices only.
  std::string engine() const { return description.substr(device_description::kOurs.size()); }
  bool is_unavailable() const { return engine().starts_with(device_description::kUnavailable); }
  bool is_npu() const { return !is_unavailable() && !engine().starts_with(device_description::kCpuEngine); }
};

struct DeviceList {
  std::vector<Device> devices;
  std::string last_message;  // from the plugin, or from ggml about the plugin
};

// The llama.cpp that the tool was built for.
std::filesystem::path llama_prefix();

// Looks in HEXATILE_LLAMA_DIR if that is set. Otherwise it looks beside the tool, in the llama.cpp that the
// tool was built for, and on the PATH.
Result<std::filesystem::path> find_llama_program(std::string_view name);

// The web page that was installed with this llama-server, if it has none built in.
std::optional<std::filesystem::path> find_web_page(const std::filesystem::path& server);

// Looks in ../lib from the tool, and beside the tool.
Result<std::filesystem::path> find_plugin();

// Runs `program --list-devices`.
Result<DeviceList> list_devices(const std::filesystem::path& program, os::Environment overrides = {});
// The same for the plugin's devices. It is an error if there are none.
Result<std::vector<Device>> list_our_devices(const std::filesystem::path& program,
                                             os::Environment overrides = {});

}  // namespace hexatile::tool
