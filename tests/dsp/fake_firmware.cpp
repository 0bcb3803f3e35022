#include "dsp/fake_firmware.h"

#include <sstream>

#include "platform/hexagon/instructions.h"

namespace hexatile::platform {
namespace {

FakeFirmware& firmware() { return *FakeFirmware::current; }

template <class... Numbers>
int record(const char* name, Numbers... numbers) {
  std::ostringstream call;
  call << name << std::hex;
  ((call << ' ' << numbers), ...);
  firmware().calls.push_back(call.str());
  return firmware().result;
}

uintptr_t number(const void* data) { return reinterpret_cast<uintptr_t>(data); }

}  // namespace

bool firmware_has(const char* import) { return !firmware().missing_imports.contains(import); }

extern "C" {

int qurt_thread_create(uint32_t* id, QurtThreadAttributes* attributes, void (*entry)(void*), void* argument) {
  if (firmware().result != 0) return firmware().result;
  firmware().threads.push_back(*attributes);
  *id = firmware().threads.size();
  entry(argument);
  return 0;
}
int qurt_thread_join(uint32_t id, int* /*status*/) { return record("join", id); }
void qurt_thread_exit(int /*status*/) { record("exit"); }
int qurt_futex_wait(void* /*word*/, int expected) { return record("futex_wait", expected); }
int qurt_futex_wake(void* /*word*/, int count) { return record("futex_wake", count); }
void qurt_sleep(uint64_t /*microseconds*/) { record("sleep"); }
int qurt_hvx_lock(int mode) { return record("hvx_lock", mode); }
int qurt_hvx_unlock() { return record("hvx_unlock"); }
int qurt_mem_cache_clean(uintptr_t address, uint32_t bytes, QurtCacheOp op, QurtCache cache) {
  return record("cache_clean", address, bytes, op, cache);
}
uint64_t HAP_perf_get_time_us() { return firmware().clock_us += 100'000; }

}  // extern "C"

namespace instructions {

uint32_t hexagon_version() { return firmware().version; }
void release(const void* /*descriptor*/) { record("release"); }
void dmstart(void* /*descriptor*/) { record("dmstart"); }
void dmlink(void* /*tail*/, void* /*next*/) { record("dmlink"); }
uint32_t dmpoll() { return firmware().dma_status(); }
uint32_t dmpause() { return record("dmpause"); }
void dccleaninva(const void* address) { record("dccleaninva", number(address)); }
void dcinva(const void* address) { record("dcinva", number(address)); }
void l2fetch(const void* address, uint64_t box) { record("l2fetch", number(address), box); }
void pause() { record("pause"); }
void syncht() { record("syncht"); }

}  // namespace instructions
}  // namespace hexatile::platform
