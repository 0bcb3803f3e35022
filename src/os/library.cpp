#include "os/library.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <cerrno>
#include <cstring>

namespace hexatile::os {

#ifdef _WIN32

Result<void*> load_library(const std::filesystem::path& path) {
  // A library's dependencies may be in its own folder.
  if (HMODULE library = LoadLibraryExW(path.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH)) {
    return static_cast<void*>(library);
  }
  const DWORD error = GetLastError();
  return Status::error("cannot load {} (Windows error {})", path.string(), error);
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

std::filesystem::path module_folder() {
  constexpr DWORD kMaxPath = 32768;
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&module_folder), &module);
  std::wstring file(kMaxPath, L'\0');
  file.resize(GetModuleFileNameW(module, file.data(), kMaxPath));
  return std::filesystem::path(file).parent_path();
}

#else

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

std::filesystem::path module_folder() {
  std::error_code ignored;
  Dl_info info{};
  const bool named = dladdr(reinterpret_cast<void*>(&module_folder), &info) != 0 && info.dli_fname != nullptr;
  // For a program, dladdr gives only argv[0].
  const bool usable = named && std::filesystem::is_regular_file(info.dli_fname, ignored);
  return std::filesystem::canonical(usable ? info.dli_fname : "/proc/self/exe", ignored).parent_path();
}

#endif

Result<void*> load_first_library(std::initializer_list<std::filesystem::path> paths) {
  for (const std::filesystem::path& path : paths) {
    if (Result<void*> library = load_library(path); library.ok()) return library;
  }
  return load_library(*paths.begin());
}

}  // namespace hexatile::os
