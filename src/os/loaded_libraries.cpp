#include "os/loaded_libraries.h"

#ifdef _WIN32
#include <windows.h>
// It needs windows.h first.
#include <psapi.h>
#else
#include <dlfcn.h>
#include <link.h>
#endif

#include <algorithm>
#include <string>

namespace hexatile::os {

#ifdef _WIN32

std::vector<void*> loaded_libraries(const void* first) {
  constexpr DWORD kMaxModules = 4096;
  std::vector<HMODULE> modules(kMaxModules);
  DWORD bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), modules.data(), kMaxModules * sizeof(HMODULE), &bytes);
  modules.resize(std::min<size_t>(bytes / sizeof(HMODULE), kMaxModules));
  std::vector<void*> libraries = {GetModuleHandleW(nullptr)};
  HMODULE holder = nullptr;
  if (GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, static_cast<const wchar_t*>(first), &holder))
    libraries.push_back(holder);
  libraries.insert(libraries.end(), modules.begin(), modules.end());
  return libraries;
}

#else

std::vector<void*> loaded_libraries(const void* first) {
  std::vector<std::string> files;
  if (Dl_info info{}; dladdr(first, &info) != 0 && info.dli_fname != nullptr)
    files.emplace_back(info.dli_fname);
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* list) {
        if (info->dlpi_name != nullptr)
          static_cast<std::vector<std::string>*>(list)->emplace_back(info->dlpi_name);
        return 0;
      },
      &files);
  std::vector<void*> libraries = {dlopen(nullptr, RTLD_LAZY)};
  for (const std::string& file : files) {
    if (void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) libraries.push_back(library);
  }
  return libraries;
}

#endif

}  // namespace hexatile::os
