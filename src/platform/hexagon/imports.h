#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/hexagon/optional_import.h"

// Everything that a DSP library takes from the firmware. The build refuses any other import.
//
// A missing strong import stops the library from loading, so whatever some firmware lacks is optional:
// check HEXATILE_HAS_IMPORT(name) before calling it.

namespace hexatile::platform {

// The firmware's own initialiser is an inline function, so the defaults are spelled out here.
struct alignas(8) QurtThreadAttributes {
  std::array<char, 16> name{};
  uint8_t tcb_partition = 0;
  uint8_t trace_id = 0;
  uint16_t priority = 0;  // 1 is the highest
  uint8_t address_space = 0;
  uint8_t bus_priority = 255;
  uint16_t timetest_id = 0xFFFE;
  uint32_t stack_bytes = 0;
  void* stack = nullptr;                    // its lowest address, 8-byte aligned
  std::array<uint32_t, 24> later_fields{};  // newer firmware has more fields
};

enum QurtCacheOp : int {
  kCacheFlush,
  kCacheInvalidate,
  kCacheFlushInvalidate,
  kCacheFlushAll,
  kCacheFlushInvalidateAll,
};
enum QurtCache : int { kInstructionCache, kDataCache };

inline constexpr int kHvxMode128Bytes = 1;

// Opaque. 160 bytes are known to be used; the rest is room for firmware that uses more.
struct alignas(8) ResourceAttributes {
  std::array<std::byte, 512> opaque;
};

struct VtcmLayout {
  std::array<uint32_t, 18> opaque;
};

// The payload's layout depends on the type. Unused bytes must be zero.
struct alignas(8) PowerRequest {
  uint8_t type = 0;
  std::array<uint8_t, 7> padding{};
  std::array<uint8_t, 112> payload{};
};

inline constexpr int kMapRead = 1;
inline constexpr int kMapWrite = 2;

struct QueueBuffer {
  uint32_t fd;
  uint32_t size;
  uint32_t offset;
  uint32_t flags;
  uint64_t address;
};

using QueueCallback = void (*)(void* queue, int error, void* context);

#ifdef __hexagon__
static_assert(sizeof(QurtThreadAttributes) == 128 && offsetof(QurtThreadAttributes, stack) == 28);
#endif
static_assert(offsetof(QurtThreadAttributes, priority) == 18 &&
              offsetof(QurtThreadAttributes, stack_bytes) == 24);
static_assert(sizeof(VtcmLayout) == 72 && sizeof(PowerRequest) == 120 && sizeof(QueueBuffer) == 24);

// Unless a comment says otherwise, an int result is 0 on success.
extern "C" {

int qurt_thread_create(uint32_t* id, QurtThreadAttributes* attributes, void (*entry)(void*), void* argument);
int qurt_thread_join(uint32_t id, int* status);
void qurt_thread_exit(int status);
HEXATILE_OPTIONAL int qurt_futex_wait(void* word, int expected);
HEXATILE_OPTIONAL int qurt_futex_wake(void* word, int count);
HEXATILE_OPTIONAL void qurt_sleep(uint64_t microseconds);

// The lock belongs to the calling thread.
HEXATILE_OPTIONAL int qurt_hvx_lock(int mode);
HEXATILE_OPTIONAL int qurt_hvx_unlock();
// Bits 15:8 count the 128-byte contexts.
HEXATILE_OPTIONAL int qurt_hvx_get_units();

int qurt_mem_cache_clean(uintptr_t address, uint32_t bytes, QurtCacheOp op, QurtCache cache);

int compute_resource_attr_init(ResourceAttributes* attributes);
int compute_resource_attr_set_vtcm_param_v2(ResourceAttributes* attributes, uint32_t bytes,
                                            uint32_t min_page_bytes, uint32_t min_bytes);
int compute_resource_attr_get_vtcm_ptr_v2(ResourceAttributes* attributes, void** address, uint32_t* bytes);
// Returns a context, or 0.
uint32_t compute_resource_acquire(ResourceAttributes* attributes, uint32_t timeout_us);
int compute_resource_release(uint32_t context);
// Some firmware rejects null layouts.
HEXATILE_OPTIONAL int compute_resource_query_VTCM(uint32_t application, uint32_t* total_bytes,
                                                  VtcmLayout* total_layout, uint32_t* available_bytes,
                                                  VtcmLayout* available_layout);
HEXATILE_OPTIONAL int compute_resource_attr_set_hmx_param(ResourceAttributes* attributes, uint8_t enable);
// The lock belongs to the calling thread, and needs an accepted power vote.
HEXATILE_OPTIONAL int compute_resource_hmx_lock(uint32_t context);
HEXATILE_OPTIONAL int compute_resource_hmx_unlock(uint32_t context);
HEXATILE_OPTIONAL int compute_resource_attr_set_cache_mode(ResourceAttributes* attributes, uint8_t enable);
HEXATILE_OPTIONAL int compute_resource_attr_set_serialize(ResourceAttributes* attributes, uint8_t enable);
HEXATILE_OPTIONAL int compute_resource_attr_set_release_callback(ResourceAttributes* attributes,
                                                                 int (*callback)(uint32_t context, void*),
                                                                 void* argument);
// In cache mode these bracket each use.
HEXATILE_OPTIONAL int compute_resource_acquire_cached(uint32_t context, uint32_t timeout_us);
HEXATILE_OPTIONAL int compute_resource_release_cached(uint32_t context);
HEXATILE_OPTIONAL int compute_resource_update_priority(uint32_t context, uint16_t priority);

// `client` is any unique address, the same for every request.
int HAP_power_set(void* client, PowerRequest* request);
// From v79 on, these add an option to a DCVS v3 request that is about to be sent.
HEXATILE_OPTIONAL int sysmon_set_dcvs_v3_protected_bus_corners(PowerRequest* request, uint8_t enable);
HEXATILE_OPTIONAL int sysmon_set_ddr_perf_mode(PowerRequest* request, uint32_t enable);
// Pass a null address and no flags. These return -1 on failure; the first stops at 2 GiB.
void* HAP_mmap(void* address, int bytes, int protection, int flags, int fd, long offset);
int HAP_munmap(void* address, int bytes);
HEXATILE_OPTIONAL void* HAP_mmap2(void* address, size_t bytes, int protection, int flags, int fd,
                                  long offset);
HEXATILE_OPTIONAL int HAP_munmap2(void* address, size_t bytes);
uint64_t HAP_perf_get_time_us();
HEXATILE_OPTIONAL void HAP_debug_v2(int level, const char* file, int line, const char* format, ...);

// A side that sets a packet callback may not use blocking reads.
HEXATILE_OPTIONAL int dspqueue_import(uint64_t id, QueueCallback on_packet, QueueCallback on_error,
                                      void* context, void** queue);
HEXATILE_OPTIONAL int dspqueue_close(void* queue);
HEXATILE_OPTIONAL int dspqueue_read(void* queue, uint32_t* flags, uint32_t max_buffers,
                                    uint32_t* buffer_count, QueueBuffer* buffers, uint32_t max_bytes,
                                    uint32_t* bytes, uint8_t* message, uint32_t timeout_us);
HEXATILE_OPTIONAL int dspqueue_read_noblock(void* queue, uint32_t* flags, uint32_t max_buffers,
                                            uint32_t* buffer_count, QueueBuffer* buffers, uint32_t max_bytes,
                                            uint32_t* bytes, uint8_t* message);
HEXATILE_OPTIONAL int dspqueue_write(void* queue, uint32_t flags, uint32_t buffer_count, QueueBuffer* buffers,
                                     uint32_t bytes, const uint8_t* message, uint32_t timeout_us);

}  // extern "C"

}  // namespace hexatile::platform
