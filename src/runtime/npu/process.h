#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/npu/rpc_thread.h"
#include "runtime/npu/shared_memory.h"
#include "runtime/npu/transport.h"
#include "wire/rpc.h"

namespace hexatile::runtime::npu {

// Loading a library takes a while, however impatient the user is with graphs.
inline constexpr std::chrono::milliseconds kShortestCallTimeout{10'000};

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

  // Asks the DSP to give everything back, then closes. It kills a process that does not comply.
  void stop();
  // True once it is certain that the process can write no more.
  bool kill();

 private:
  struct Shared {
    int fd;
    void* data;
    size_t bytes;
  };

  template <class Record>
  int control(uint32_t request, Record& record);
  Status reserve_session();
  int unshare(const Shared& shared);
  int close_queue();
  bool close();
  bool end_by(uint32_t request);

  const Driver& driver_;
  std::chrono::milliseconds timeout_;
  std::unique_ptr<RpcThread> caller_ = std::make_unique<RpcThread>();
  int domain_ = kComputeDomain;
  uint32_t session_ = 0;
  uint64_t handle_ = 0;
  void* queue_ = nullptr;
  std::vector<Shared> shared_;
  bool has_handle_ = false;
  bool may_be_alive_ = false;
};

}  // namespace hexatile::runtime::npu
