#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/npu/rpc_thread.h"
#include "runtime/npu/shared_memory.h"
#include "runtime/npu/transport.h"
#include "wire/rpc.h"

namespace hexatile::runtime::npu {

// An unsigned process on the DSP that has our library loaded, and all that the driver holds for it. Every
// call has a deadline.
class Process {
 public:
  Process(const Driver& driver, std::chrono::milliseconds timeout);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // A program's first process lives in the default session; each further one needs a session reserved.
  Status open(uint32_t library_version, bool in_default_session);
  // Returns the id that the DSP imports it by.
  Result<uint64_t> create_queue();
  Result<wire::rpc::Started> start(const wire::rpc::Start& start);
  std::unique_ptr<Transport> transport(wire::rpc::Link link);

  // Lets the DSP map the memory. These return the driver's code.
  int share(const SharedMemory& memory);
  int unshare(const SharedMemory& memory);

  // Asks the DSP to release its resources, then closes the session. It kills a process that does not comply.
  void stop();
  // True once it is certain that the process can write no more.
  bool kill();

 private:
  enum class State : uint8_t { kEnded, kRunning, kWedged };

  struct Shared {
    int fd;
    void* data;
    size_t bytes;
  };

  template <class Record>
  int control(uint32_t request, Record& record);
  Status reserve_session();
  int unshare(const Shared& shared);
  bool close_queue(bool retry);
  bool close(bool has_stopped);

  const Driver& driver_;
  std::chrono::milliseconds timeout_;
  std::unique_ptr<RpcThread> thread_ = std::make_unique<RpcThread>();
  int domain_ = kComputeDomain;
  uint32_t session_ = 0;
  std::optional<uint64_t> handle_;
  void* queue_ = nullptr;
  std::vector<Shared> shared_;
  State state_ = State::kEnded;
};

}  // namespace hexatile::runtime::npu
