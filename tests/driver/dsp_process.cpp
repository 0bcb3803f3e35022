#include "tests/driver/dsp_process.h"

#include <array>
#include <string_view>

#include "base/text.h"

namespace hexatile::test {
namespace {

// Up to kLoader these are the firmware's fixed handles. The loader gives out the last two.
enum Handle : uint32_t { kProcess = 4, kListener = 7, kLoader = 8, kQueues = 0x1000, kLibrary = 0x2000 };

constexpr uint32_t kMapDelayed = 3;

}  // namespace

// Closing the device ends its process.
DspProcess::~DspProcess() {
  if (library_ == 0) return;
  kill();
  queues_.close();
  simulator().remote_handle64_close(library_);
}

void DspProcess::create(uint32_t attributes) {
  constexpr uint32_t kUnsignedModule = 1 << 3;
  is_unsigned_ = (attributes & kUnsignedModule) != 0;
}

// A call that the library rejects at once. Through it, the built-in interfaces fail when the simulated DSP is
// dead, and block when it is wedged.
int DspProcess::round_trip() {
  constexpr uint32_t kUnknownMethod = 30 << 24;
  if (library_ != 0 && simulator().remote_handle64_invoke(library_, kUnknownMethod, nullptr) == kProcessDied)
    is_dead_ = true;
  return is_dead_ ? kProcessDied : 0;
}

void DspProcess::kill() {
  constexpr uint32_t kRaiseException = 9;
  if (library_ != 0) simulator().remote_session_control(kRaiseException, &domain_, sizeof(domain_));
  is_dead_ = true;
  is_dead_.notify_all();
}

int DspProcess::invoke(uint32_t handle, const Call& call) {
  if (handle == kLibrary)
    return simulator().remote_handle64_invoke(library_, call.scalars, call.buffers.data());
  if (const int error = round_trip(); error != 0) {
    is_dead_.notify_all();
    return error;
  }
  switch (handle) {
    case kProcess:
      return call_process(call);
    case kListener:
      return call_listener(call);
    case kLoader:
      return call_loader(call);
    case kQueues:
      return queues_.invoke(domain_, call);
    default:
      return kUnsupported;
  }
}

int DspProcess::call_process(const Call& call) {
  enum Method : uint32_t { kExit = 2, kException = 7 };
  if (call.method() != kExit && call.method() != kException) return 0;
  kill();
  return kProcessDied;
}

// The listener waits for calls from the DSP to the host, of which there are none.
int DspProcess::call_listener(const Call& call) {
  constexpr uint32_t kNextCall = 6;
  if (call.method() != kNextCall) return 0;
  is_dead_.wait(false);
  return kProcessDied;
}

int DspProcess::call_loader(const Call& call) {
  enum Method : uint32_t { kOpen = 2, kClose = 3 };
  if (call.method() == kClose) call.set_output(0, 0);
  if (call.method() != kOpen) return 0;
  const auto* uri = static_cast<const char*>(call.buffers[1].data);
  const bool is_queues = std::string_view(uri).starts_with("file:///libdspqueue_rpc_skel.so?");
  const int error = is_queues ? 0 : open_library(uri);
  call.set_output<uint32_t>(0, error != 0 ? 0 : is_queues ? kQueues : kLibrary);
  call.set_output(4, error);
  *static_cast<char*>(call.buffers[3].data) = 0;  // dlerror's text
  return 0;
}

int DspProcess::open_library(const char* uri) {
  constexpr uint32_t kAllowUnsigned = 2, kGetDomain = 14;
  constexpr std::string_view kSession = "&_session=";
  const std::string_view text = uri;
  const size_t session_at = text.find(kSession);
  struct {
    const char* domain_name = "cdsp";
    uint32_t domain_name_bytes = 4;
    uint32_t session = 0;
    int domain = 0;
  } query;
  if (session_at != std::string_view::npos)
    query.session = parse_count(text.substr(session_at + kSession.size())).value_or(UINT32_MAX);
  if (simulator().remote_session_control(kGetDomain, &query, sizeof(query)) != 0) return kBadParameter;
  domain_ = query.domain;

  std::array<int, 2> allow = {domain_, is_unsigned_ ? 1 : 0};
  simulator().remote_session_control(kAllowUnsigned, allow.data(), sizeof(allow));
  uint64_t handle = 0;
  const int error = simulator().remote_handle64_open(uri, &handle);
  library_ = handle;
  return error;
}

// Mappings of other kinds are the queue's, which only QueueService reads.
int DspProcess::map(int fd, size_t bytes, uint32_t flags) {
  if (const int error = round_trip(); error != 0 || flags != kMapDelayed) return error;
  return simulator().fastrpc_mmap(domain_, fd, heap_buffer(fd), 0, bytes, kMapDelayed);
}

int DspProcess::unmap(int fd) {
  constexpr int kNoSuchMap = 0x48;
  if (const int error = round_trip(); error != 0) return error;
  const int error = simulator().fastrpc_munmap(domain_, fd, heap_buffer(fd), 0);
  return error == kNoSuchMap ? 0 : error;
}

}  // namespace hexatile::test
