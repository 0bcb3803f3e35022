#pragma once

#include <atomic>
#include <cstdint>

#include "tests/driver/kernel.h"
#include "tests/driver/queue_service.h"

namespace hexatile::test {

// The DSP process behind one open /dev/fastrpc-cdsp. It implements the firmware's built-in interfaces that
// libcdsprpc calls, and passes calls to our library on to a session of the simulator. Results are the DSP's.
class DspProcess {
 public:
  DspProcess() = default;
  DspProcess(const DspProcess&) = delete;
  DspProcess& operator=(const DspProcess&) = delete;
  ~DspProcess();

  void create(uint32_t attributes);
  int invoke(uint32_t handle, const Call& call);
  int map(int fd, size_t bytes, uint32_t flags);
  int unmap(int fd);

 private:
  int round_trip();
  void kill();
  int call_loader(const Call& call);
  int call_process(const Call& call);
  int call_listener(const Call& call);
  int open_library(const char* uri);

  bool is_unsigned_ = false;
  int domain_ = runtime::npu::kComputeDomain;  // the simulator's
  std::atomic<uint64_t> library_ = 0;          // the simulator's handle
  std::atomic<bool> is_dead_ = false;
  QueueService queues_;
};

}  // namespace hexatile::test
