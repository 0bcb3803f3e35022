#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "base/settings.h"
#include "base/status.h"
#include "fastrpc/extension.h"

// Qualcomm's FastRPC library, libcdsprpc, declared by hand and loaded at run time.
namespace hexatile::runtime::npu {

inline constexpr int kComputeDomain = 3;
// A call may have to load a library, so it gets at least this long, however short --timeout-ms is.
inline constexpr std::chrono::milliseconds kMinCallTimeout{10'000};

struct RemoteArgument {
  void* data;
  size_t bytes;
};

// An int result is 0 on success. A plain table, so tests can replace its entries.
struct Driver {
  int (*remote_handle64_open)(const char* uri, uint64_t* handle) = nullptr;
  int (*remote_handle64_invoke)(uint64_t handle, uint32_t scalars, RemoteArgument* arguments) = nullptr;
  int (*remote_handle64_close)(uint64_t handle) = nullptr;
  int (*rpcmem_to_fd)(void* data) = nullptr;
  void (*rpcmem_free)(void* data) = nullptr;
  int (*fastrpc_mmap)(int domain, int fd, void* data, int offset, size_t bytes, int flags) = nullptr;
  int (*fastrpc_munmap)(int domain, int fd, void* data, size_t bytes) = nullptr;

  // One of these two is enough.
  void* (*rpcmem_alloc2)(int heap, uint32_t flags, size_t bytes) = nullptr;
  void* (*rpcmem_alloc)(int heap, uint32_t flags, int bytes) = nullptr;

  // The rest may be null.
  int (*remote_session_control)(uint32_t request, void* data, uint32_t bytes) = nullptr;
  int (*remote_handle_control)(uint32_t request, void* data, uint32_t bytes) = nullptr;
  int (*remote_handle64_control)(uint64_t handle, uint32_t request, void* data, uint32_t bytes) = nullptr;
  int (*dspqueue_create)(int domain, uint32_t flags, uint32_t request_bytes, uint32_t response_bytes,
                         void* on_packet, void* on_error, void* context, void** queue) = nullptr;
  int (*dspqueue_export)(void* queue, uint64_t* id) = nullptr;
  int (*dspqueue_close)(void* queue) = nullptr;
  int (*dspqueue_write)(void* queue, uint32_t flags, uint32_t buffer_count, void* buffers, uint32_t bytes,
                        const uint8_t* message, uint32_t timeout_us) = nullptr;
  int (*dspqueue_read)(void* queue, uint32_t* flags, uint32_t max_buffers, uint32_t* buffer_count,
                       void* buffers, uint32_t max_bytes, uint32_t* bytes, uint8_t* message,
                       uint32_t timeout_us) = nullptr;
  int (*dspqueue_read_noblock)(void* queue, uint32_t* flags, uint32_t max_buffers, uint32_t* buffer_count,
                               void* buffers, uint32_t max_bytes, uint32_t* bytes,
                               uint8_t* message) = nullptr;

  void (*maintain_cache)(const void* data, size_t bytes, uint32_t operations) = nullptr;

  // From a replacement driver's extension. With the system's driver the functions are null.
  fastrpc::DriverInfo info;
  const char* (*fatal_error)() = nullptr;
  size_t (*read_counters)(fastrpc::Counter* counters, size_t capacity) = nullptr;

  std::chrono::milliseconds min_call_timeout = kMinCallTimeout;

  bool has_queue() const;
  // A kFatal error once the driver has reported one.
  Status fatal_status() const;
  // The user's time-out, or else this driver's default.
  std::chrono::milliseconds timeout(const Settings& settings) const;
};

// Loads the replacement driver if the settings select it, and otherwise the system's. The code is kNotFound
// on a machine with no driver at all, and kFatal for any failure of the replacement.
Result<Driver> load_driver(const Settings& settings);
// The first of these libraries that has all that a Driver needs.
Result<Driver> load_first_driver(std::span<const std::filesystem::path> candidates);

// A figure that the driver does not give is 0.
struct Capabilities {
  uint32_t hexagon_version = 0;
  uint32_t vector_units = 0;
  uint32_t vtcm_bytes = 0;
};

// It may block on the DSP.
Capabilities query_capabilities(const Driver& driver);

inline constexpr uint32_t kOldestVersion = 68;
// The library that is tried first if the driver does not name the chip.
inline constexpr uint32_t kDefaultVersion = 73;

// The version of the newest DSP library that a chip can run.
uint32_t library_version_for(uint32_t hexagon_version);
std::string library_name(uint32_t library_version);
// The folders in which the driver looks for it.
std::string library_search_path();

}  // namespace hexatile::runtime::npu
