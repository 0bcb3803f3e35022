#include "device/skel/mapping.h"

#include "platform/hexagon/imports.h"
#include "platform/hexagon/instructions.h"

namespace hexatile::device::skel {
namespace {

using namespace platform;

// HAP_mmap2 is known to work from v75 on, and HAP_mmap before that.
bool uses_wide_calls() {
  return instructions::hexagon_version() >= 75 && HEXATILE_HAS_IMPORT(HAP_mmap2) &&
         HEXATILE_HAS_IMPORT(HAP_munmap2);
}

}  // namespace

wire::Memory map_buffer(int32_t fd, uint32_t bytes) {
  if (bytes == 0 || bytes > INT32_MAX) return {};
  constexpr int kAccess = kMapRead | kMapWrite;
  void* address = uses_wide_calls() ? HAP_mmap2(nullptr, bytes, kAccess, 0, fd, 0)
                                    : HAP_mmap(nullptr, static_cast<int>(bytes), kAccess, 0, fd, 0);
  if (address == nullptr || reinterpret_cast<intptr_t>(address) == -1) return {};
  return {static_cast<std::byte*>(address), bytes};
}

void unmap_buffer(wire::Memory& memory) {
  if (memory.data == nullptr) return;
  if (uses_wide_calls()) {
    HAP_munmap2(memory.data, memory.size);
  } else {
    HAP_munmap(memory.data, static_cast<int>(memory.size));
  }
  memory = {};
}

}  // namespace hexatile::device::skel
