#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/status.h"

// All that the NPU runtime needs of Android, Linux or Windows.
namespace hexatile::runtime::npu::system {

// Libraries stay loaded: the driver's threads may outlive any session. The code is kNotFound if the library
// itself is absent, and kFailed if it is damaged or lacks a dependency.
Result<void*> load_library(const std::filesystem::path& path);
void* find_symbol(void* library, const char* name);

// Where the FastRPC driver may be, best first.
std::vector<std::filesystem::path> driver_candidates();

// The folder of the plugin, or of the program, that holds this code.
std::filesystem::path own_folder();

// Empty if it is not set.
std::string variable(const char* name);
void set_variable(const char* name, const std::string& value);

// Maintains the CPU's data cache for a device that may not snoop it. Takes fastrpc::CacheOp bits.
void maintain_cache(const void* data, size_t bytes, uint32_t operations);

}  // namespace hexatile::runtime::npu::system
