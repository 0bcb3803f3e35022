#include "runtime/system_memory.h"

#include "base/sizes.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>

#include <fstream>
#include <limits>
#include <string>
#endif

namespace hexatile::runtime {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;

#ifdef _WIN32
void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}
void unmap_pages(void* pages, size_t /*bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }
#else
void* map_pages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  if (bytes > 2 * kHugePageBytes) madvise(pages, bytes, MADV_HUGEPAGE);
  return pages;
}
void unmap_pages(void* pages, size_t bytes) { munmap(pages, bytes); }
#endif

class Pages final : public Buffer {
 public:
  Pages(void* mapping, size_t bytes)
      : Buffer(reinterpret_cast<std::byte*>(round_up(reinterpret_cast<uintptr_t>(mapping), kHugePageBytes)),
               bytes),
        mapping_(mapping) {}
  ~Pages() override { unmap_pages(mapping_, size() + kHugePageBytes); }

 private:
  void* mapping_;
};

}  // namespace

Result<std::unique_ptr<Buffer>> allocate_pages(size_t bytes) {
  void* mapping = bytes < SIZE_MAX - kHugePageBytes ? map_pages(bytes + kHugePageBytes) : nullptr;
  if (mapping == nullptr) return Status::error("out of memory: cannot allocate {} MiB", bytes / kMiB);
  return std::make_unique<Pages>(mapping, bytes);
}

SystemMemory system_memory() {
#ifdef _WIN32
  MEMORYSTATUSEX status{.dwLength = sizeof(status)};
  GlobalMemoryStatusEx(&status);
  return {status.ullAvailPhys, status.ullTotalPhys};
#else
  SystemMemory memory;
  std::ifstream table("/proc/meminfo");
  std::string name;
  for (uint64_t kib = 0; table >> name >> kib;
       table.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (name == "MemTotal:") memory.total = kib * kKiB;
    if (name == "MemAvailable:") memory.available = kib * kKiB;
  }
  return memory;
#endif
}

}  // namespace hexatile::runtime
