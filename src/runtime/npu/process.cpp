#include "runtime/npu/process.h"

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "fastrpc/error_codes.h"

namespace hexatile::runtime::npu {
namespace {

namespace rpc = wire::rpc;

// Request 7, "close the session", is never sent: it crashes some drivers, and leaves the session open on
// others.
enum SessionRequest : uint32_t {
  kAllowUnsigned = 2,
  kKillProcess = 6,
  kRaiseException = 9,
  kReserveSession = 13
};

constexpr std::chrono::milliseconds kCloseRetryInterval{10};

bool has_ended(int error) { return error == 0 || means_process_is_gone(error); }

}  // namespace

Process::Process(const Driver& driver, std::chrono::milliseconds timeout)
    : driver_(driver), timeout_(std::max(timeout, driver.min_call_timeout)) {}

Process::~Process() { kill(); }

template <class Record>
int Process::control(uint32_t request, Record& record) {
  if (driver_.remote_session_control == nullptr) return kUnsupported;
  auto copy = std::make_shared<Record>(record);
  const int error = thread_->call(timeout_, [call = driver_.remote_session_control, request, copy] {
    return call(request, copy.get(), sizeof(Record));
  });
  if (error == 0) record = *copy;
  return error;
}

Status Process::reserve_session() {
  struct {
    const char* domain_name = "cdsp";
    uint32_t domain_name_length = 4;
    const char* session_name = "hexatile";
    uint32_t session_name_length = 8;
    uint32_t effective_domain = 0;
    uint32_t session = 0;
  } reservation;
  if (const int error = control(kReserveSession, reservation); error != 0) {
    return Status::error("the device grants no further session: {}", describe_error(error));
  }
  domain_ = static_cast<int>(reservation.effective_domain);
  session_ = reservation.session;
  return {};
}

Status Process::open(uint32_t library_version, bool in_default_session) {
  if (!in_default_session) {
    if (Status reserved = reserve_session(); !reserved.ok()) return reserved;
  }
  // If this is refused, opening fails with a code that says more.
  std::array<int, 2> allow = {domain_, 1};
  control(kAllowUnsigned, allow);

  const std::string library = library_name(library_version);
  std::string uri = fmt::format("file:///{}?{}&_modver=1.0&_dom=cdsp", library, rpc::kEntrySymbol);
  if (session_ != 0) uri += fmt::format("&_session={}", session_);
  auto handle = std::make_shared<uint64_t>();
  const int error = thread_->call(timeout_, [open = driver_.remote_handle64_open, uri, handle] {
    return open(uri.c_str(), handle.get());
  });
  if (error == 0 || error == kExpired) state_ = State::kRunning;
  if (error != 0) {
    return Status::error("cannot open an NPU session: {}; {}", describe_error(error),
                         advice_for(error, library));
  }
  handle_ = *handle;

  if (driver_.remote_handle64_control != nullptr) {
    thread_->call(timeout_, [call = driver_.remote_handle64_control, handle] {
      // Keeps the CPU out of deep sleep while it waits for a reply. A refusal costs only latency.
      constexpr uint32_t kSetLatency = 1;
      std::array<uint32_t, 2> mode_and_microseconds = {1, 100};
      return call(*handle, kSetLatency, mode_and_microseconds.data(), sizeof(mode_and_microseconds));
    });
  }
  return {};
}

Result<uint64_t> Process::create_queue() {
  if (!driver_.has_queue()) return Status::error("the driver has no dspqueue");
  auto queue = std::make_shared<void*>();
  int error = thread_->call(timeout_, [create = driver_.dspqueue_create, domain = domain_, queue] {
    return create(domain, 0, kQueueBytes, kQueueBytes, nullptr, nullptr, nullptr, queue.get());
  });
  uint64_t id = 0;
  if (error == 0) {
    queue_ = *queue;
    error = driver_.dspqueue_export(queue_, &id);
  }
  if (error != 0) return Status::error("the driver cannot create a dspqueue: {}", describe_error(error));
  return id;
}

Result<rpc::Started> Process::start(const rpc::Start& start) {
  auto started = std::make_shared<rpc::Started>();
  const int error =
      thread_->call(timeout_, invocation(driver_, handle_.value_or(0), rpc::Method::kStart, start, started));
  if (error != 0) return Status::error("the DSP library did not start: {}", describe_error(error));
  return *started;
}

std::unique_ptr<Transport> Process::transport(rpc::Link link) {
  return link == rpc::Link::kCalls ? call_transport(driver_, *thread_, handle_.value_or(0))
                                   : queue_transport(driver_, queue_);
}

int Process::share(const SharedMemory& memory) {
  const Shared shared{memory.fd(), memory.data(), memory.size()};
  const int error = thread_->call(timeout_, [map = driver_.fastrpc_mmap, domain = domain_, shared] {
    constexpr int kMapWhenTheDspAsks = 3;
    return map(domain, shared.fd, shared.data, 0, shared.bytes, kMapWhenTheDspAsks);
  });
  if (error == 0) shared_.push_back(shared);
  return error;
}

int Process::unshare(const Shared& shared) {
  return thread_->call(timeout_, [unmap = driver_.fastrpc_munmap, domain = domain_, shared] {
    return unmap(domain, shared.fd, shared.data, shared.bytes);
  });
}

int Process::unshare(const SharedMemory& memory) {
  const int error = unshare(Shared{memory.fd(), memory.data(), memory.size()});
  if (error == 0) std::erase_if(shared_, [&](const Shared& shared) { return shared.fd == memory.fd(); });
  return error;
}

void Process::stop() {
  if (state_ != State::kRunning || !handle_) return;
  const int error = thread_->call(timeout_, [invoke = driver_.remote_handle64_invoke, handle = *handle_] {
    return invoke(handle, rpc::scalars(rpc::Method::kStop, 0, 0), nullptr);
  });
  if (error == 0 && close(true)) state_ = State::kEnded;
  kill();
}

// After a death, the driver refuses to close the queue until one of its own threads has noticed.
bool Process::close_queue(bool retry) {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  while (queue_ != nullptr) {
    const int error =
        thread_->call(timeout_, [close = driver_.dspqueue_close, queue = queue_] { return close(queue); });
    if (error == 0 || error == kExpired) queue_ = nullptr;  // an expired call may still free it
    if (error == 0) break;
    if (error == kExpired || !retry || std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(kCloseRetryInterval);
  }
  return true;
}

// Closing the last handle ends the process and drops its mappings. The queue holds a handle of its own, so it
// must go first. `has_stopped` says that the DSP uses neither the queue nor the buffers any more.
bool Process::close(bool has_stopped) {
  if (!close_queue(has_stopped) || !handle_) return false;
  for (const Shared& shared : std::exchange(shared_, {})) {
    if (has_stopped && unshare(shared) == kExpired) return false;
  }
  const uint64_t handle = *handle_;
  handle_.reset();
  return has_ended(
      thread_->call(timeout_, [close = driver_.remote_handle64_close, handle] { return close(handle); }));
}

bool Process::kill() {
  if (state_ != State::kRunning) return state_ == State::kEnded;
  // The session's thread may be stuck in a call.
  thread_->cancel_pending();
  std::unique_ptr<RpcThread> session_thread = std::exchange(thread_, std::make_unique<RpcThread>());
  // Linux's driver always refuses the first request.
  int error = control(kKillProcess, domain_);
  if (!has_ended(error) && error != kExpired) error = control(kRaiseException, domain_);
  if (error == kExpired) {
    state_ = State::kWedged;  // any further call would only use up another time-out
    return false;
  }
  // The death ends the stuck call. Closing waits behind it, because the driver frees what that call uses.
  if (has_ended(error)) thread_ = std::move(session_thread);
  if (close(has_ended(error)) || has_ended(error)) state_ = State::kEnded;
  return state_ == State::kEnded;
}

}  // namespace hexatile::runtime::npu
