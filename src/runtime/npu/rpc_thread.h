#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <thread>

namespace hexatile::runtime::npu {

// FastRPC's calls have no time-out, so they are made, in order, on a thread that can be left behind. A call
// may therefore outlive whoever posted it, and must own all that it touches.
class RpcThread {
 public:
  RpcThread();
  RpcThread(const RpcThread&) = delete;
  RpcThread& operator=(const RpcThread&) = delete;
  // Drops calls that have not begun, and does not wait for one that has.
  ~RpcThread();

  std::future<int> post(std::function<int()> call);
  // The call's result, or kExpired.
  int call(std::chrono::milliseconds timeout, std::function<int()> call);

 private:
  struct State;

  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace hexatile::runtime::npu
