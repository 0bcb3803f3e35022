#ifndef _WIN32

#include "fastrpc/extension.h"
#include "fastrpc/system.h"

namespace hexatile::runtime::npu::system {

std::vector<std::filesystem::path> driver_candidates() {
#ifdef __ANDROID__
  // An app gets the library by its bare name; a shell's default namespace needs the path.
  return {"libcdsprpc.so", "/vendor/lib64/libcdsprpc.so"};
#else
  // Distributions ship only the versioned name.
  return {"libcdsprpc.so.1", "libcdsprpc.so"};
#endif
}

void maintain_cache([[maybe_unused]] const void* data, [[maybe_unused]] size_t bytes,
                    [[maybe_unused]] uint32_t operations) {
#ifdef __aarch64__
  static const uintptr_t line = [] {
    uint64_t cache_type = 0;
    asm("mrs %0, ctr_el0" : "=r"(cache_type));
    return uintptr_t{4} << ((cache_type >> 16) & 15);
  }();
  const auto begin = reinterpret_cast<uintptr_t>(data);
  for (uintptr_t address = begin & ~(line - 1); address < begin + bytes; address += line) {
    // User code may not invalidate without cleaning.
    if ((operations & fastrpc::kInvalidate) != 0) {
      asm volatile("dc civac, %0" : : "r"(address) : "memory");
    } else {
      asm volatile("dc cvac, %0" : : "r"(address) : "memory");
    }
  }
  asm volatile("dsb sy" : : : "memory");
#endif
}

}  // namespace hexatile::runtime::npu::system

#endif
