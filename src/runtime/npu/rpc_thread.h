#pragma once

#include <chrono>
#include <functional>
#include <future>

namespace hexatile::runtime::npu {

// FastRPC's calls have no time-out, so they are made, in order, on a thread that the caller can stop waiting
// for. A call may therefore outlive whoever posted it, and must own all that it touches.
//
// The threads come from a pool and never exit: the driver makes an exiting thread call the DSP once more,
// which blocks on a wedged DSP and races with the closing of a session.
class RpcThread {
 public:
  RpcThread();
  RpcThread(const RpcThread&) = delete;
  RpcThread& operator=(const RpcThread&) = delete;
  // Cancels pending calls, and does not wait for one that has begun.
  ~RpcThread();

  std::future<int> post(std::function<int()> call);
  // The call's result, or kExpired.
  int call(std::chrono::milliseconds timeout, std::function<int()> call);
  // Drops the calls that have not begun.
  void cancel_pending();

  struct Worker;

 private:
  Worker* worker_;  // null if no thread could be created; calls then give kNoMemory
};

}  // namespace hexatile::runtime::npu
