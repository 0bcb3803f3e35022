#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

// The parts of FastRPC that differ between Android, Linux and Windows.
namespace hexatile::runtime::npu::system {

// Where the FastRPC driver may be, best first.
std::vector<std::filesystem::path> driver_candidates();

// Maintains the CPU's data cache for a device that may not snoop it. Takes fastrpc::CacheOp bits.
void maintain_cache(const void* data, size_t bytes, uint32_t operations);

}  // namespace hexatile::runtime::npu::system
