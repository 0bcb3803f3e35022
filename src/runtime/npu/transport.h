#pragma once

#include <chrono>
#include <memory>

#include "fastrpc/driver.h"
#include "runtime/npu/rpc_thread.h"
#include "wire/rpc.h"

namespace hexatile::runtime::npu {

// Carries requests to the DSP's main thread and replies back, in order. Results are the driver's codes.
class Transport {
 public:
  static constexpr uint32_t kMaxInFlight = 8;

  virtual ~Transport() = default;

  // Does not wait for the DSP while fewer than kMaxInFlight requests are unanswered.
  virtual int send(const wire::rpc::Request& request) = 0;
  // kExpired means that no reply has come yet. A time-out of 0 polls, and needs can_poll().
  virtual int receive(wire::rpc::Reply& reply, std::chrono::microseconds timeout) = 0;
  virtual bool can_poll() const { return true; }
};

inline constexpr uint32_t kQueueBytes = 16 * 1024;  // each way

// Neither owns what it is given.
std::unique_ptr<Transport> queue_transport(const Driver& driver, void* queue);
std::unique_ptr<Transport> call_transport(const Driver& driver, RpcThread& thread, uint64_t handle);

// A call of a method with one input and one output, for an RpcThread.
template <class Input, class Output>
auto invocation(const Driver& driver, uint64_t handle, wire::rpc::Method method, Input input,
                std::shared_ptr<Output> output) {
  return
      [invoke = driver.remote_handle64_invoke, handle, method, input, output = std::move(output)]() mutable {
        std::array<RemoteArgument, 2> arguments = {{{&input, sizeof(Input)}, {output.get(), sizeof(Output)}}};
        return invoke(handle, wire::rpc::scalars(method, 1, 1), arguments.data());
      };
}

}  // namespace hexatile::runtime::npu
