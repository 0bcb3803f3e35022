#include "runtime/npu/rpc_thread.h"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "fastrpc/error_codes.h"

namespace hexatile::runtime::npu {

struct RpcThread::State {
  struct Job {
    std::function<int()> call;
    std::promise<int> result;
  };

  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return closed || !jobs.empty(); });
      if (closed) return;
      Job job = std::move(jobs.front());
      jobs.pop_front();
      busy = true;
      lock.unlock();
      const int result = job.call();
      lock.lock();
      busy = false;
      job.result.set_value(result);
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Job> jobs;
  bool busy = false;
  bool closed = false;
};

RpcThread::RpcThread() : state_(std::make_shared<State>()), thread_([state = state_] { state->serve(); }) {}

RpcThread::~RpcThread() {
  std::unique_lock lock(state_->mutex);
  state_->closed = true;
  const bool busy = state_->busy;
  lock.unlock();
  state_->changed.notify_one();
  if (busy) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

std::future<int> RpcThread::post(std::function<int()> call) {
  std::unique_lock lock(state_->mutex);
  std::future<int> result = state_->jobs.emplace_back(State::Job{std::move(call), {}}).result.get_future();
  lock.unlock();
  state_->changed.notify_one();
  return result;
}

int RpcThread::call(std::chrono::milliseconds timeout, std::function<int()> call) {
  std::future<int> result = post(std::move(call));
  return result.wait_for(timeout) == std::future_status::ready ? result.get() : kExpired;
}

}  // namespace hexatile::runtime::npu
