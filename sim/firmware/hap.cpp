// Mapping, time and logging.
#include "sim/clock/clock.h"
#include "sim/firmware/firmware.h"
#include "sim/units/mappings.h"

namespace hexatile::platform {
namespace {

using namespace sim::units;
using sim::firmware::channel;
using sim::firmware::require_import;

void charge_for_page_tables(uint64_t bytes, double microseconds_per_gib) {
  if (!sim::clock::is_running()) return;
  sim::clock::now +=
      sim::clock::kSystemCallCycles + static_cast<uint64_t>(sim::clock::cycles_in(microseconds_per_gib) *
                                                            static_cast<double>(bytes) / (1024.0 * kMiB));
}

void* map(const void* address, uint64_t bytes, int protection, int flags, int fd, long offset) {
  if (address != nullptr || flags != 0 || offset != 0 || (protection & kMapRead) == 0) {
    fail("HAP_mmap takes no address, flags or offset here");
  }
  sim::BufferEntry* entry = fd > 0 ? channel->find_buffer(fd) : nullptr;
  if (entry == nullptr || entry->delayed == 0) {
    fail("HAP_mmap of buffer {}, which the host has not passed to fastrpc_mmap as delayed", {fd});
  }
  if (bytes == 0 || bytes > entry->bytes)
    fail("HAP_mmap of {} bytes of a buffer that has {}", {bytes, entry->bytes});
  if (entry->mapped_on_dsp != 0) fail("buffer {} is mapped already", {fd});
  const Mapping* mapping = map_buffer(fd, static_cast<uint32_t>(bytes), entry->buffer_bytes, entry->sharing);
  if (mapping == nullptr) return pointer_to(UINTPTR_MAX);
  charge_for_page_tables(bytes, sim::clock::kMapMicrosecondsPerGib);
  sim::store(entry->mapped_on_dsp, 1);
  return mapping->data;
}

int unmap(void* address, uint64_t bytes) {
  Mapping* mapping = find_mapping(address_of(address), bytes);
  if (mapping == nullptr || mapping->data != address || mapping->bytes - bytes >= 4 * kKiB) {
    fail("HAP_munmap of {} bytes at {}, which are not one whole mapping", {bytes, address});
  }
  sim::BufferEntry* entry = channel->find_buffer(mapping->fd);
  unmap_buffer(*mapping);
  charge_for_page_tables(bytes, sim::clock::kUnmapMicrosecondsPerGib);
  if (entry != nullptr) sim::store(entry->mapped_on_dsp, 0);
  return 0;
}

}  // namespace

void* HAP_mmap(void* address, int bytes, int protection, int flags, int fd, long offset) {
  return bytes < 0 ? pointer_to(UINTPTR_MAX) : map(address, bytes, protection, flags, fd, offset);
}

int HAP_munmap(void* address, int bytes) { return unmap(address, bytes); }

void* HAP_mmap2(void* address, size_t bytes, int protection, int flags, int fd, long offset) {
  require_import(__func__);
  return map(address, bytes, protection, flags, fd, offset);
}

int HAP_munmap2(void* address, size_t bytes) {
  require_import(__func__);
  return unmap(address, bytes);
}

uint64_t HAP_perf_get_time_us() {
  return sim::clock::is_running() ? static_cast<uint64_t>(sim::clock::microseconds(sim::clock::now))
                                  : os::now_us();
}

// As on a device with no .farf file, the log goes nowhere.
void HAP_debug_v2(int /*level*/, const char* /*file*/, int /*line*/, const char* /*format*/, ...) {
  require_import(__func__);
}

}  // namespace hexatile::platform
