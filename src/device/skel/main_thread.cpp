#include "device/skel/main_thread.h"

#include "platform/hexagon/imports.h"

namespace hexatile::device::skel {
namespace {

namespace rpc = wire::rpc;
using namespace platform;

// How long the queue may be empty before VTCM is released, and after that before the clock vote is lowered.
constexpr uint32_t kReleaseVtcmAfterUs = 50'000;
constexpr uint32_t kRelaxClocksAfterUs = 1'000'000;
constexpr uint32_t kWriteTimeoutUs = 5'000'000;
// Even a blocking read can return this.
constexpr int kWouldBlock = 516;

// Code built for the DSP may add an offset to its error codes.
bool is_expiry(int error) { return (error & ~0x80000400) == 0x0C; }

}  // namespace

void MainThread::EventCount::notify() {
  __atomic_add_fetch(&count_, 1, __ATOMIC_RELEASE);
  wake_all(&count_);
}

void MainThread::EventCount::wait_past(uint32_t from) {
  while (count() == from) wait_while_equal(&count_, from);
}

rpc::Started MainThread::start(const rpc::Start& start) {
  if (start.protocol != rpc::kProtocol) return {.error = rpc::StartError::kProtocol};
  start_ = start;
  stopping_ = 0;
  thread_ = {.entry = [](void* self) { static_cast<MainThread*>(self)->run(); }, .argument = this};
  const uint32_t before = done_.count();
  if (!start_thread(thread_, "hexatile-main")) return {.error = rpc::StartError::kNoThread};
  running_ = true;
  done_.wait_past(before);
  if (started_.error != rpc::StartError::kNone) stop();
  return started_;
}

void MainThread::stop() {
  if (!running_) return;
  __atomic_store_n(&stopping_, 1, __ATOMIC_RELEASE);
  work_.notify();
  join_thread(thread_);
  running_ = false;
}

bool MainThread::call(const rpc::Request& request, rpc::Reply& reply) {
  if (!running_ || started_.link != rpc::Link::kCalls) return false;
  const uint32_t before = done_.count();
  call_reply_ = &reply;
  __atomic_store_n(&call_request_, &request, __ATOMIC_RELEASE);
  work_.notify();
  done_.wait_past(before);
  return true;
}

void MainThread::run() {
  const rpc::Link link = import_queue();
  // Only a blocking queue read can detect idleness, so the other links release VTCM after every graph.
  started_ = service_.start(start_, start_.share_vtcm != 0 || link != rpc::Link::kQueue);
  started_.link = link;
  done_.notify();
  if (started_.error == rpc::StartError::kNone) {
    if (link == rpc::Link::kQueue) serve_queue();
    if (link == rpc::Link::kQueueCallbacks) serve_callbacks();
    if (link == rpc::Link::kCalls) serve_calls();
  }
  if (queue_ != nullptr) dspqueue_close(queue_);
  queue_ = nullptr;
  service_.stop();
}

rpc::Link MainThread::import_queue() {
  if (start_.has_queue == 0 || !HEXATILE_HAS_IMPORT(dspqueue_import) ||
      !HEXATILE_HAS_IMPORT(dspqueue_write) || !HEXATILE_HAS_IMPORT(dspqueue_close)) {
    return rpc::Link::kCalls;
  }
  if (HEXATILE_HAS_IMPORT(dspqueue_read) &&
      dspqueue_import(start_.queue_id, nullptr, nullptr, this, &queue_) == 0) {
    return rpc::Link::kQueue;
  }
  const QueueCallback on_event = [](void* /*queue*/, int /*error*/, void* self) {
    static_cast<MainThread*>(self)->work_.notify();
  };
  if (HEXATILE_HAS_IMPORT(dspqueue_read_noblock) &&
      dspqueue_import(start_.queue_id, on_event, on_event, this, &queue_) == 0) {
    return rpc::Link::kQueueCallbacks;
  }
  queue_ = nullptr;
  return rpc::Link::kCalls;
}

// False when the thread should end. If the cause is an error, the host times out and recovers.
bool MainThread::serve_packet(const rpc::Request& request, uint32_t bytes) {
  if (bytes != sizeof(request) || request.kind == rpc::Kind::kQuit) return false;
  const rpc::Reply reply = service_.answer(request);
  return dspqueue_write(queue_, 0, 0, nullptr, sizeof(reply), reinterpret_cast<const uint8_t*>(&reply),
                        kWriteTimeoutUs) == 0;
}

void MainThread::serve_queue() {
  Machine& machine = service_.machine();
  while (!is_stopping()) {
    rpc::Request request;
    uint32_t flags = 0;
    uint32_t buffers = 0;
    uint32_t bytes = 0;
    const int error = dspqueue_read(queue_, &flags, 0, &buffers, nullptr, sizeof(request), &bytes,
                                    reinterpret_cast<uint8_t*>(&request),
                                    machine.holds_vtcm() ? kReleaseVtcmAfterUs : kRelaxClocksAfterUs);
    if (error == kWouldBlock || (is_expiry(error) && service_.is_in_graph())) continue;
    if (!is_expiry(error)) {
      if (error != 0 || !serve_packet(request, bytes)) return;
    } else if (machine.holds_vtcm()) {
      machine.release_vtcm();
    } else {
      machine.relax_clocks();
    }
  }
}

void MainThread::serve_callbacks() {
  for (uint32_t seen = work_.count(); !is_stopping(); seen = work_.count()) {
    rpc::Request request;
    uint32_t flags = 0;
    uint32_t buffers = 0;
    uint32_t bytes = 0;
    if (dspqueue_read_noblock(queue_, &flags, 0, &buffers, nullptr, sizeof(request), &bytes,
                              reinterpret_cast<uint8_t*>(&request)) != 0) {
      work_.wait_past(seen);
    } else if (!serve_packet(request, bytes)) {
      return;
    }
  }
}

void MainThread::serve_calls() {
  for (uint32_t seen = work_.count(); !is_stopping(); seen = work_.count()) {
    if (const rpc::Request* request = __atomic_exchange_n(&call_request_, nullptr, __ATOMIC_ACQUIRE)) {
      *call_reply_ = service_.answer(*request);
      done_.notify();
    } else {
      work_.wait_past(seen);
    }
  }
}

}  // namespace hexatile::device::skel
