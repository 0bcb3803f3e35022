#include "fastrpc/driver.h"

#include <array>
#include <functional>
#include <mutex>

#include "fastrpc/system.h"
#include "os/env.h"
#include "os/library.h"

namespace hexatile::runtime::npu {
namespace {

namespace fs = std::filesystem;

constexpr std::array<uint32_t, 6> kLibraryVersions = {68, 69, 73, 75, 79, 81};

// Some drivers read only one of these two variables.
constexpr const char* kPathVariable = "DSP_LIBRARY_PATH";
constexpr const char* kOlderPathVariable = "ADSP_LIBRARY_PATH";
// Setting either replaces the driver's default folders, which hold the DSP's shell, so they are added back.
constexpr const char* kSystemFolders =
    "/vendor/dsp/cdsp;/vendor/lib/rfsa/adsp;/vendor/dsp;/system/lib/rfsa/adsp;/usr/lib/rfsa/adsp;/usr/lib/"
    "dsp";

// Our libraries are beside the plugin, or in ../lib when this code is part of a program.
fs::path folder_holding(const std::string& file) {
  fs::path own = os::module_folder();
  std::error_code ignored;
  const fs::path sibling = own.parent_path() / "lib";
  return !fs::exists(own / file, ignored) && fs::exists(sibling / file, ignored) ? sibling : own;
}

// Some drivers read the variables as they load.
void put_first_on_search_path(const fs::path& folder) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string first = folder.string() + ";";
  std::string rest = library_search_path();
  if (rest.empty()) rest = kSystemFolders;
  for (const char* name : {kPathVariable, kOlderPathVariable}) {
    const std::string old = os::get_env(name);
    if (!old.starts_with(first)) os::set_env(name, first + (old.empty() ? rest : old));
  }
}

Result<Driver> bind(const std::function<void*(const char*)>& find, const fs::path& path) {
  Driver driver;
  const char* missing = nullptr;
  const auto optional = [&]<class Function>(Function*& entry, const char* name) {
    entry = reinterpret_cast<Function*>(find(name));
  };
  const auto required = [&](auto*& entry, const char* name) {
    optional(entry, name);
    if (entry == nullptr && missing == nullptr) missing = name;
  };
  required(driver.remote_handle64_open, "remote_handle64_open");
  required(driver.remote_handle64_invoke, "remote_handle64_invoke");
  required(driver.remote_handle64_close, "remote_handle64_close");
  required(driver.rpcmem_to_fd, "rpcmem_to_fd");
  required(driver.rpcmem_free, "rpcmem_free");
  required(driver.fastrpc_mmap, "fastrpc_mmap");
  required(driver.fastrpc_munmap, "fastrpc_munmap");
  optional(driver.rpcmem_alloc2, "rpcmem_alloc2");
  if (driver.rpcmem_alloc2 == nullptr) required(driver.rpcmem_alloc, "rpcmem_alloc");
  optional(driver.remote_session_control, "remote_session_control");
  optional(driver.remote_handle_control, "remote_handle_control");
  optional(driver.remote_handle64_control, "remote_handle64_control");
  optional(driver.dspqueue_create, "dspqueue_create");
  optional(driver.dspqueue_export, "dspqueue_export");
  optional(driver.dspqueue_close, "dspqueue_close");
  optional(driver.dspqueue_write, "dspqueue_write");
  optional(driver.dspqueue_read, "dspqueue_read");
  optional(driver.dspqueue_read_noblock, "dspqueue_read_noblock");
  if (missing != nullptr) {
    return Status::error("{} has no {}: it is too old, or not the FastRPC driver", path.string(), missing);
  }
  driver.maintain_cache = system::maintain_cache;
  return driver;
}

Result<Driver> load_replacement(const fs::path& path, const Settings& settings) {
  const Result<void*> library = os::load_library(path);
  if (!library.ok())
    return Status::error("cannot load {}: {}", kReplacementDriver.title, library.status().message());
  const auto entry =
      reinterpret_cast<const fastrpc::Extension* (*)()>(os::find_symbol(*library, fastrpc::kExtensionSymbol));
  const fastrpc::Extension* extension = entry != nullptr ? entry() : nullptr;
  if (extension == nullptr || extension->size != sizeof(*extension))
    return Status::error("{} is from another build", path.string());

  std::vector<fastrpc::Variable> overrides;
  overrides.reserve(settings.driver_options.size());
  for (const auto& [name, value] : settings.driver_options)
    overrides.push_back({name.c_str(), value.c_str()});
  fastrpc::DriverInfo info;
  if (const char* error = extension->configure(overrides.data(), overrides.size(), &info))
    return Status::error("{}", error);

  Result<Driver> driver = bind(extension->find_symbol, path);
  if (!driver.ok()) return driver;
  driver->info = info;
  driver->maintain_cache = extension->maintain_cache;
  driver->fatal_error = extension->fatal_error;
  driver->read_counters = extension->read_counters;
  return driver;
}

}  // namespace

bool Driver::has_queue() const {
  return dspqueue_create != nullptr && dspqueue_export != nullptr && dspqueue_close != nullptr &&
         dspqueue_write != nullptr && dspqueue_read != nullptr;
}

Status Driver::fatal_status() const {
  const char* error = fatal_error != nullptr ? fatal_error() : nullptr;
  return error != nullptr ? Status::error(Status::Code::kFatal, "{}", error) : Status();
}

std::chrono::milliseconds Driver::timeout(const Settings& settings) const {
  return std::chrono::milliseconds(
      settings.timeout_ms.value_or(info.timeout_ms != 0 ? info.timeout_ms : kDefaultTimeoutMs));
}

Result<Driver> load_first_driver(std::span<const fs::path> candidates) {
  Status failure = Status::error(Status::Code::kNotFound, "this machine has no FastRPC driver (libcdsprpc)");
  for (const fs::path& path : candidates) {
    const Result<void*> library = os::load_library(path);
    const auto find = [&](const char* name) { return os::find_symbol(*library, name); };
    Result<Driver> driver = library.ok() ? bind(find, path) : Result<Driver>(library.status());
    if (driver.ok()) return driver;
    if (failure.code() == Status::Code::kNotFound && driver.status().code() != Status::Code::kNotFound)
      failure = Status::error("the FastRPC driver is unusable: {}", driver.status().message());
  }
  return failure;
}

Result<Driver> load_driver(const Settings& settings) {
  if (!settings.driver_options.contains(kReplacementDriver.variable)) {
    put_first_on_search_path(folder_holding(library_name(kDefaultVersion)));
    return load_first_driver(system::driver_candidates());
  }
  const fs::path folder = folder_holding(kReplacementDriver.library);
  put_first_on_search_path(folder);
  Result<Driver> driver = load_replacement(folder / kReplacementDriver.library, settings);
  if (!driver.ok()) return Status::error(Status::Code::kFatal, "{}", driver.status().message());
  return driver;
}

Capabilities query_capabilities(const Driver& driver) {
  const auto attribute = [&](uint32_t number) {
    constexpr uint32_t kGetDspInfo = 2;
    std::array<uint32_t, 3> query = {kComputeDomain, number, 0};
    const bool answered = driver.remote_handle_control != nullptr &&
                          driver.remote_handle_control(kGetDspInfo, query.data(), sizeof(query)) == 0;
    return answered ? query[2] : 0;
  };
  // The attributes for HMX and for unsigned code read 0 on chips that have both, so they are not used.
  constexpr uint32_t kVectorUnits = 3;
  constexpr uint32_t kVtcmPageBytes = 4;
  constexpr uint32_t kVtcmPages = 5;
  constexpr uint32_t kArchitecture = 6;
  const uint32_t digits = attribute(kArchitecture);
  return {.hexagon_version = ((digits >> 4) & 15) * 10 + (digits & 15),
          .vector_units = attribute(kVectorUnits),
          .vtcm_bytes = attribute(kVtcmPageBytes) * attribute(kVtcmPages)};
}

uint32_t library_version_for(uint32_t hexagon_version) {
  if (hexagon_version == 0) return kDefaultVersion;
  uint32_t best = kOldestVersion;
  for (const uint32_t version : kLibraryVersions) {
    if (version <= hexagon_version) best = version;
  }
  return best;
}

std::string library_name(uint32_t library_version) {
  return fmt::format("libhexatile-htp-v{}.so", library_version);
}

std::string library_search_path() {
  std::string path = os::get_env(kPathVariable);
  return path.empty() ? os::get_env(kOlderPathVariable) : path;
}

}  // namespace hexatile::runtime::npu
