#ifdef _WIN32

#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <array>
#include <string_view>

#include "fastrpc/system.h"

namespace hexatile::runtime::npu::system {
namespace {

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

// Whether Windows lets user code run cache instructions is unknown, so this relies on coherent I/O. The
// self-test hands the same lines back and forth, and rejects a machine where that does not hold.
void maintain_cache(const void* /*data*/, size_t /*bytes*/, uint32_t /*operations*/) { MemoryBarrier(); }

}  // namespace hexatile::runtime::npu::system

#endif
