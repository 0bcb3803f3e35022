#ifndef _WIN32

#include <dlfcn.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "fastrpc/extension.h"
#include "fastrpc/system.h"

namespace hexatile::runtime::npu::system {

Result<void*> load_library(const std::filesystem::path& path) {
  if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const char* error = dlerror();
  const std::string reason = error != nullptr ? error : "cannot load " + path.string();
#ifdef __ANDROID__
  std::error_code ignored;
  const bool is_absent = !path.is_absolute() || !std::filesystem::exists(path, ignored);
#else
  // dlopen gives no error number. Its text starts with the file that failed and ends with strerror's.
  const bool is_absent = reason.starts_with(path.string() + ":") && reason.ends_with(std::strerror(ENOENT));
#endif
  return Status::error(is_absent ? Status::Code::kNotFound : Status::Code::kFailed, "{}", reason);
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::vector<std::filesystem::path> driver_candidates() {
#ifdef __ANDROID__
  // An app gets the library by its bare name; a shell's default namespace needs the path.
  return {"libcdsprpc.so", "/vendor/lib64/libcdsprpc.so"};
#else
  // Distributions ship only the versioned name.
  return {"libcdsprpc.so.1", "libcdsprpc.so"};
#endif
}

std::filesystem::path own_folder() {
  std::error_code ignored;
  Dl_info info{};
  const bool named = dladdr(reinterpret_cast<void*>(&own_folder), &info) != 0 && info.dli_fname != nullptr;
  // For a program, dladdr gives only argv[0].
  const bool usable = named && std::filesystem::is_regular_file(info.dli_fname, ignored);
  return std::filesystem::canonical(usable ? info.dli_fname : "/proc/self/exe", ignored).parent_path();
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void set_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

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
