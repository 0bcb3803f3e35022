#ifdef _WIN32

#include <windows.h>
// These need windows.h.
#include <cfgmgr32.h>
#include <setupapi.h>

#include <array>

#include "os/file.h"
#include "tool/detect/live.h"

namespace hexatile::tool::detect::live {
namespace {

using WideText = std::array<wchar_t, 2048>;

std::wstring wide(std::string_view ascii) { return {ascii.begin(), ascii.end()}; }

std::string text_of(DWORD type, const WideText& data) {
  return type == REG_DWORD ? std::to_string(data[0] | static_cast<DWORD>(data[1]) << 16)
                           : os::to_utf8(data.data());
}

bool copy_value(Registry& registry, std::string_view key, std::string_view name) {
  WideText data{};
  DWORD type = 0;
  DWORD bytes = sizeof(data);
  constexpr DWORD kTypes = RRF_RT_REG_SZ | RRF_RT_REG_EXPAND_SZ | RRF_RT_REG_DWORD | RRF_NOEXPAND;
  if (RegGetValueW(HKEY_LOCAL_MACHINE, wide(key).c_str(), wide(name).c_str(), kTypes, &type, data.data(),
                   &bytes) != ERROR_SUCCESS) {
    return false;
  }
  registry.set(key, name, text_of(type, data));
  return true;
}

void copy_accelerators(Registry& registry) {
  constexpr GUID kClass = {0xf01a9d53, 0x3ff6, 0x48d2, {0x9f, 0x97, 0xc8, 0xa7, 0x00, 0x4b, 0xe1, 0x0c}};
  HDEVINFO devices = SetupDiGetClassDevsW(&kClass, nullptr, nullptr, DIGCF_PRESENT);
  if (devices == INVALID_HANDLE_VALUE) return;
  SP_DEVINFO_DATA device{.cbSize = sizeof(SP_DEVINFO_DATA)};
  for (DWORD index = 0; SetupDiEnumDeviceInfo(devices, index, &device) != 0; ++index) {
    WideText id{};
    if (SetupDiGetDeviceInstanceIdW(devices, &device, id.data(), id.size(), nullptr) == 0) continue;
    const std::string key = fmt::format("{}\\{}", kDevicesKey, os::to_utf8(id.data()));
    registry.set(key, "ClassGUID", std::string(kAcceleratorClass));
    for (const auto& [name, property] : {std::pair{"DeviceDesc", SPDRP_DEVICEDESC},
                                         {"FriendlyName", SPDRP_FRIENDLYNAME},
                                         {"ConfigFlags", SPDRP_CONFIGFLAGS}}) {
      WideText data{};
      DWORD type = 0;
      if (SetupDiGetDeviceRegistryPropertyW(devices, &device, property, &type,
                                            reinterpret_cast<BYTE*>(data.data()),
                                            sizeof(data) - sizeof(wchar_t), nullptr) != 0) {
        registry.set(key, name, text_of(type, data));
      }
    }
    ULONG status = 0;
    ULONG problem = 0;
    if (CM_Get_DevNode_Status(&status, &problem, device.DevInst, 0) == CR_SUCCESS &&
        (status & DN_HAS_PROBLEM) != 0) {
      registry.set(key, "Problem", std::to_string(problem));
    }
  }
  SetupDiDestroyDeviceInfoList(devices);
}

}  // namespace

Platform platform() { return Platform::kWindows; }
bool may_read(const std::string& /*path*/) { return true; }
std::string property(const std::string& /*name*/) { return {}; }

Registry registry() {
  Registry found;
  for (int index = 0;; ++index) {
    const std::string key = fmt::format("{}\\{}", kProcessorsKey, index);
    if (!copy_value(found, key, "ProcessorNameString")) break;
    copy_value(found, key, "Identifier");
  }
  copy_value(found, kServiceKey, "ImagePath");
  copy_value(found, kServiceKey, "Start");
  copy_accelerators(found);
  return found;
}

std::string windows_folder() {
  WideText folder{};
  GetSystemWindowsDirectoryW(folder.data(), folder.size());
  return std::filesystem::path(folder.data()).generic_string();
}

void add_cpu_details(Cpu& cpu) {
  std::array<SYSTEM_LOGICAL_PROCESSOR_INFORMATION, 1024> parts{};
  DWORD bytes = sizeof(parts);
  if (GetLogicalProcessorInformation(parts.data(), &bytes) != 0) {
    cpu.cores = std::count_if(parts.begin(), parts.begin() + bytes / sizeof(parts[0]),
                              [](const auto& part) { return part.Relationship == RelationProcessorCore; });
  }
  // These are the PF_* constants, which older Windows headers lack.
  for (const auto& [name, feature] :
       {std::pair{"neon", 19}, {"dotprod", 43}, {"i8mm", 66}, {"avx2", 40}, {"avx512f", 41}}) {
    if (IsProcessorFeaturePresent(feature) != 0) cpu.isa.emplace_back(name);
  }
}

}  // namespace hexatile::tool::detect::live

#endif
