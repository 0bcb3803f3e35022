#include "runtime/npu/process.h"

#include <algorithm>
#include <array>
#include <utility>

#include "fastrpc/error_codes.h"

namespace hexatile::runtime::npu {
namespace {

namespace rpc = wire::rpc;

enum SessionRequest : uint32_t {
  kAllowUnsigned = 2,
  kKillProcess = 6,
  kCloseSession = 7,
  kReserveSession = 13
};

constexpr int kUnsupported = 0x14;

}  // namespace

Process::Process(const Driver& driver, std::chrono::milliseconds timeout)
    : driver_(driver), timeout_(std::max(timeout, kShortestCallTimeout)) {}

Process::~Process() { kill(); }

template <class Record>
int Process::control(uint32_t request, Record& record) {
  if (driver_.remote_session_control == nullptr) return kUnsupported;
  auto copy = std::make_shared<Record>(record);
  const int error = caller_->call(timeout_, [call = driver_.remote_session_control, request, copy] {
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
  const int error = caller_->call(timeout_, [open = driver_.remote_handle64_open, uri, handle] {
    return open(uri.c_str(), handle.get());
  });
  may_be_alive_ = error == 0 || error == kExpired;
  if (error != 0) {
    return Status::error("cannot open an NPU session: {}; {}", describe_error(error),
                         advice_for(error, library));
  }
  handle_ = *handle;
  has_handle_ = true;

  if (driver_.remote_handle64_control != nullptr) {
    caller_->call(timeout_, [call = driver_.remote_handle64_control, handle] {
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
  int error = caller_->call(timeout_, [create = driver_.dspqueue_create, domain = domain_, queue] {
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
      caller_->call(timeout_, invocation(driver_, handle_, rpc::Method::kStart, start, started));
  if (error != 0) return Status::error("the DSP library did not start: {}", describe_error(error));
  return *started;
}

std::unique_ptr<Transport> Process::transport(rpc::Link link) {
  return link == rpc::Link::kCalls ? call_transport(driver_, *caller_, handle_)
                                   : queue_transport(driver_, queue_);
}

int Process::share(const SharedMemory& memory) {
  const Shared shared{memory.fd(), memory.data(), memory.size()};
  const int error = caller_->call(timeout_, [map = driver_.fastrpc_mmap, domain = domain_, shared] {
    constexpr int kMapWhenTheDspAsks = 3;
    return map(domain, shared.fd, shared.data, 0, shared.bytes, kMapWhenTheDspAsks);
  });
  if (error == 0) shared_.push_back(shared);
  return error;
}

int Process::unshare(const Shared& shared) {
  return caller_->call(timeout_, [unmap = driver_.fastrpc_munmap, domain = domain_, shared] {
    return unmap(domain, shared.fd, shared.data, shared.bytes);
  });
}

int Process::unshare(const SharedMemory& memory) {
  const int error = unshare(Shared{memory.fd(), memory.data(), memory.size()});
  if (error == 0) std::erase_if(shared_, [&](const Shared& shared) { return shared.fd == memory.fd(); });
  return error;
}

void Process::stop() {
  if (!has_handle_) return;
  const int error = caller_->call(timeout_, [invoke = driver_.remote_handle64_invoke, handle = handle_] {
    return invoke(handle, rpc::scalars(rpc::Method::kStop, 0, 0), nullptr);
  });
  if (error == 0 && close()) may_be_alive_ = false;
  kill();
}

int Process::close_queue() {
  if (queue_ == nullptr) return 0;
  return caller_->call(timeout_, [close = driver_.dspqueue_close, queue = std::exchange(queue_, nullptr)] {
    return close(queue);
  });
}

// Closing the last handle ends the process. A queue holds a handle of its own.
bool Process::close() {
  const int queue_error = close_queue();
  bool responds = queue_error != kExpired;
  for (const Shared& shared : std::exchange(shared_, {})) responds = responds && unshare(shared) != kExpired;
  if (!std::exchange(has_handle_, false) || !responds) return false;
  const int error = caller_->call(
      timeout_, [close = driver_.remote_handle64_close, handle = handle_] { return close(handle); });
  return queue_error == 0 && (error == 0 || means_process_is_gone(error));
}

// Each step gets a new thread: the last may be stuck in a call, and those queued behind it must never be
// made.
bool Process::end_by(uint32_t request) {
  caller_ = std::make_unique<RpcThread>();
  const int error = control(request, domain_);
  if (error == kExpired) caller_ = std::make_unique<RpcThread>();
  return error == 0 || means_process_is_gone(error);
}

bool Process::kill() {
  if (!may_be_alive_) return true;
  if (end_by(kKillProcess)) {
    if (!close()) end_by(kCloseSession);
    may_be_alive_ = false;
    return true;
  }
  // A live process keeps its mappings until it ends, which drops them.
  shared_.clear();
  if (end_by(kCloseSession)) {
    has_handle_ = false;
    close_queue();
    may_be_alive_ = false;
  } else {
    may_be_alive_ = !close();
  }
  return !may_be_alive_;
}

}  // namespace hexatile::runtime::npu
