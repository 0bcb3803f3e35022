#ifdef _WIN32

#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <array>
#include <cstdlib>
#include <string_view>

#include "fastrpc/system.h"

namespace hexatile::runtime::npu::system {
namespace {

constexpr DWORD kLongestPath = 32768;

std::wstring service_binary(const wchar_t* name) {
  SC_HANDLE manager = OpenSCManagerW(nullptr, nullptr, SC_MANAGER_CONNECT);
  if (manager == nullptr) return {};
  std::wstring binary;
  if (SC_HANDLE service = OpenServiceW(manager, name, SERVICE_QUERY_CONFIG)) {
    alignas(QUERY_SERVICE_CONFIGW) std::array<std::byte, 8192> storage{};  // the documented maximum
    auto* config = reinterpret_cast<QUERY_SERVICE_CONFIGW*>(storage.data());
    DWORD needed = 0;
    if (QueryServiceConfigW(service, config, storage.size(), &needed) != 0) binary = config->lpBinaryPathName;
    CloseServiceHandle(service);
  }
  CloseServiceHandle(manager);
  return binary;
}

}  // namespace

Result<void*> load_library(const std::filesystem::path& path) {
  // The driver's own dependencies lie beside it.
  if (HMODULE library = LoadLibraryExW(path.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH)) {
    return static_cast<void*>(library);
  }
  const DWORD error = GetLastError();
  return Status::error("cannot load {} (Windows error {})", path.string(), error);
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

// The driver store keeps stale copies too; only the service knows the current one.
std::vector<std::filesystem::path> driver_candidates() {
  std::wstring binary = service_binary(L"qcnspmcdm");
  if (binary.empty()) return {};
  constexpr std::wstring_view kRoot = L"\\SystemRoot";
  if (_wcsnicmp(binary.c_str(), kRoot.data(), kRoot.size()) == 0) {
    std::array<wchar_t, MAX_PATH> windows{};
    if (GetWindowsDirectoryW(windows.data(), MAX_PATH) == 0) return {};
    binary.replace(0, kRoot.size(), windows.data());
  }
  return {std::filesystem::path(binary).parent_path() / L"libcdsprpc.dll"};
}

std::filesystem::path own_folder() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&own_folder), &module);
  std::wstring file(kLongestPath, L'\0');
  file.resize(GetModuleFileNameW(module, file.data(), kLongestPath));
  return std::filesystem::path(file).parent_path();
}

std::string variable(const char* name) {
  std::string value(kLongestPath, '\0');
  value.resize(GetEnvironmentVariableA(name, value.data(), kLongestPath));
  return value;
}

void set_variable(const char* name, const std::string& value) { _putenv_s(name, value.c_str()); }

// Whether Windows lets user code run cache instructions is unknown, so this relies on coherent I/O. The
// self-test hands the same lines back and forth, and rejects a machine where that does not hold.
void maintain_cache(const void* /*data*/, size_t /*bytes*/, uint32_t /*operations*/) { MemoryBarrier(); }

}  // namespace hexatile::runtime::npu::system

#endif
