#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "protocol.h"
#include "sim/control.h"

// The driver's functions, as a program that links libcdsprpc declares them.
extern "C" {
struct RemoteArgument {
  void* data;
  size_t bytes;
};
int remote_handle64_open(const char* uri, uint64_t* handle);
int remote_handle64_invoke(uint64_t handle, uint32_t scalars, RemoteArgument* arguments);
int remote_handle64_close(uint64_t handle);
int remote_session_control(uint32_t request, void* data, uint32_t bytes);
int remote_handle_control(uint32_t request, void* data, uint32_t bytes);
void* rpcmem_alloc(int heap, uint32_t flags, int bytes);
int rpcmem_to_fd(void* data);
void rpcmem_free(void* data);
int fastrpc_mmap(int domain, int fd, void* data, int offset, size_t bytes, int flags);
int fastrpc_munmap(int domain, int fd, void* data, size_t bytes);
int dspqueue_create(int, uint32_t, uint32_t, uint32_t, void*, void*, void*, void** queue);
int dspqueue_export(void* queue, uint64_t* id);
int dspqueue_close(void* queue);
int dspqueue_write(void* queue, uint32_t, uint32_t, void* buffers, uint32_t, const void* message, uint32_t);
int dspqueue_read(void* queue, uint32_t*, uint32_t, uint32_t*, void* buffers, uint32_t, uint32_t*,
                  void* message, uint32_t);
}

namespace hexatile::test {

inline constexpr int kDomain = 3;
inline constexpr int kProcessDied = static_cast<int>(0x8000040D);

struct DeviceOptions {
  std::string faults;
  bool emulated = false;
  std::string chip = "sm8550";
  std::string library = "v73.so";  // v73.so, v75.so and truncated.so are on the search path
  bool allow_unsigned = true;
};

// A freshly configured simulator, with a session of the scenarios' program and one mapped buffer.
class Device {
 public:
  explicit Device(DeviceOptions options = {});
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  int open();
  void close();
  // Returns the call's error. What the scenario returns goes to `result`.
  int run(const std::string& scenario, bool broken = false, uint64_t argument = 0) {
    return invoke(scenario, broken, argument, result);
  }
  int invoke(const std::string& scenario, bool broken, uint64_t argument, uint32_t& output) const;

  void flush() const { hexatile_sim_host_cache(words, kBufferBytes, sim::kHostFlush); }
  void invalidate() const { hexatile_sim_host_cache(words, kBufferBytes, sim::kHostInvalidate); }

  int open_error = 0;
  uint64_t handle = 0;
  uint32_t* words = nullptr;  // the buffer
  uint32_t result = 0;

 private:
  DeviceOptions options_;
};

// Empty if there is none.
std::string violation();
sim::Statistics statistics();

}  // namespace hexatile::test
