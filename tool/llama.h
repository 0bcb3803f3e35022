#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

// Finding llama.cpp and the plugin, and asking them what they have.
namespace hexatile::tool {

struct Device {
  std::string name;
  std::string description;

  bool is_ours() const { return description.starts_with("Hexatile"); }
  bool is_cpu_engine() const { return description.starts_with("Hexatile: CPU engine"); }
};

struct DeviceList {
  std::vector<Device> devices;
  std::string complaint;  // the last thing that the plugin or ggml's loader said
};

// In HEXATILE_LLAMA_DIR if that is set. Else beside the tool, in the llama.cpp it was built for, or on the
// PATH.
Result<std::filesystem::path> find_llama_program(std::string_view name);

// In ../lib from the tool, or beside it.
Result<std::filesystem::path> find_plugin();

// The devices that `program` has, with this process's variables.
Result<DeviceList> list_devices(const std::filesystem::path& program);

}  // namespace hexatile::tool
