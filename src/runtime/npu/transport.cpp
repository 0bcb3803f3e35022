#include "runtime/npu/transport.h"

#include <deque>

#include "fastrpc/error_codes.h"

namespace hexatile::runtime::npu {
namespace {

namespace rpc = wire::rpc;

static_assert(2 * Transport::kMaxInFlight * sizeof(rpc::Request) < kQueueBytes);

class QueueTransport final : public Transport {
 public:
  QueueTransport(const Driver& driver, void* queue) : driver_(driver), queue_(queue) {}

  int send(const rpc::Request& request) override {
    constexpr uint32_t kTimeoutUs = 1'000'000;
    return driver_.dspqueue_write(queue_, 0, 0, nullptr, sizeof(request),
                                  reinterpret_cast<const uint8_t*>(&request), kTimeoutUs);
  }

  int receive(rpc::Reply& reply, std::chrono::microseconds timeout) override {
    uint32_t flags = 0;
    uint32_t buffers = 0;
    uint32_t bytes = 0;
    auto* message = reinterpret_cast<uint8_t*>(&reply);
    const int error = timeout.count() == 0
                          ? driver_.dspqueue_read_noblock(queue_, &flags, 0, &buffers, nullptr, sizeof(reply),
                                                          &bytes, message)
                          : driver_.dspqueue_read(queue_, &flags, 0, &buffers, nullptr, sizeof(reply), &bytes,
                                                  message, static_cast<uint32_t>(timeout.count()));
    if (error == kWouldBlock) return kExpired;  // even a blocking read can return this
    return error == 0 && bytes != sizeof(reply) ? kBadParameter : error;
  }

  bool can_poll() const override { return driver_.dspqueue_read_noblock != nullptr; }

 private:
  const Driver& driver_;
  void* queue_;
};

class CallTransport final : public Transport {
 public:
  CallTransport(const Driver& driver, RpcThread& thread, uint64_t handle)
      : driver_(driver), thread_(thread), handle_(handle) {}

  int send(const rpc::Request& request) override {
    auto reply = std::make_shared<rpc::Reply>();
    calls_.push_back(
        {thread_.post(invocation(driver_, handle_, rpc::Method::kSubmit, request, reply)), reply});
    return 0;
  }

  int receive(rpc::Reply& reply, std::chrono::microseconds timeout) override {
    Call& oldest = calls_.front();
    if (oldest.error.wait_for(timeout) != std::future_status::ready) return kExpired;
    const int error = oldest.error.get();
    reply = *oldest.reply;
    calls_.pop_front();
    // kExpired from this function means that the call is still pending, so the driver's own is renamed.
    return plain_code(error) == kExpired ? kFailed : error;
  }

 private:
  struct Call {
    std::future<int> error;
    std::shared_ptr<rpc::Reply> reply;
  };

  const Driver& driver_;
  RpcThread& thread_;
  uint64_t handle_;
  std::deque<Call> calls_;
};

}  // namespace

std::unique_ptr<Transport> queue_transport(const Driver& driver, void* queue) {
  return std::make_unique<QueueTransport>(driver, queue);
}

std::unique_ptr<Transport> call_transport(const Driver& driver, RpcThread& thread, uint64_t handle) {
  return std::make_unique<CallTransport>(driver, thread, handle);
}

}  // namespace hexatile::runtime::npu
