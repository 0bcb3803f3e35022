// The numbered requests of remote_session_control, remote_handle_control and remote_handle64_control.
#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/driver/driver.h"

namespace hexatile::sim {
namespace {

struct ThreadSetup {
  int domain;
  int priority;
  int stack_bytes;
};
struct UnsignedCode {
  int domain;
  int enable;
};
struct NewSession {
  const char* domain_name;
  uint32_t domain_name_bytes;
  const char* session_name;
  uint32_t session_name_bytes;
  uint32_t effective_domain;
  uint32_t session;
};
struct DomainQuery {
  const char* domain_name;
  uint32_t domain_name_bytes;
  uint32_t session;
  uint32_t effective_domain;
};
struct UriQuery {
  const char* domain_name;
  uint32_t domain_name_bytes;
  uint32_t session;
  const char* module;
  uint32_t module_bytes;
  char* uri;
  uint32_t uri_bytes;
};
struct Capability {
  uint32_t domain;
  uint32_t attribute;
  uint32_t value;
};

template <class Request>
bool names_compute_dsp(const Request& request) {
  return request.domain_name != nullptr && request.domain_name_bytes >= 4 &&
         std::strcmp(request.domain_name, "cdsp") == 0;
}

int set_up_threads(Driver& state, ThreadSetup& request) {
  Domain* domain = state.domain_at(request.domain);
  if (domain == nullptr || request.stack_bytes > static_cast<int>(8 * kMiB)) return kBadParameter;
  if (domain->session != nullptr) return kBadState;
  domain->rpc_stack_bytes = std::max<int>(request.stack_bytes, 16 * kKiB);
  return 0;
}

int allow_unsigned_code(Driver& state, UnsignedCode& request) {
  Domain* domain = state.domain_at(request.domain);
  if (domain == nullptr) return kBadParameter;
  if (domain->session != nullptr && domain->unsigned_code != (request.enable != 0)) return kBadState;
  domain->unsigned_code = request.enable != 0;
  return 0;
}

int reserve_session(Driver& state, NewSession& request) {
  if (!names_compute_dsp(request) || request.session_name == nullptr || request.session_name_bytes == 0)
    return kBadParameter;
  for (uint32_t session = 1; session < state.session_limit(); ++session) {
    Domain& domain = state.domains[session];
    if (domain.reserved || domain.session != nullptr) continue;
    domain.reserved = true;
    request.session = session;
    request.effective_domain = effective_domain(session);
    return 0;
  }
  return kNoSession;
}

int find_domain(Driver& state, DomainQuery& request) {
  if (!names_compute_dsp(request) || request.session >= state.session_limit()) return kBadParameter;
  request.effective_domain = effective_domain(request.session);
  return 0;
}

int build_uri(Driver& state, UriQuery& request) {
  if (state.faults.no_session_uri != 0) return kUnsupportedRequest;
  if (!names_compute_dsp(request) || request.module == nullptr || request.uri == nullptr)
    return kBadParameter;
  const std::string uri = fmt::format("{}&_dom=cdsp&_session={}", request.module, request.session);
  if (uri.size() >= request.uri_bytes) return kBufferTooSmall;
  std::memcpy(request.uri, uri.c_str(), uri.size() + 1);
  return 0;
}

int report_capability(Driver& state, Capability& request) {
  if (state.faults.no_capabilities != 0) return kUnsupportedRequest;
  if (request.domain != kComputeDomain) return kBadParameter;
  const uint32_t page = state.faults.vtcm_page_kib != 0
                            ? std::min(state.faults.vtcm_page_kib * kKiB, state.vtcm_bytes())
                            : state.vtcm_bytes();
  const uint32_t hmx_size = state.faults.no_hmx != 0 || state.faults.no_hmx_capability != 0 ? 0 : 32;
  // The version's two digits are nibbles, below bits that mean something else.
  const uint32_t version = 0x8C00 | state.chip->version / 10 << 4 | state.chip->version % 10;
  const std::array<uint32_t, 9> values{
      1, 1, 0, state.hvx_units(), page, state.vtcm_bytes() / page, version, hmx_size, 2 * hmx_size};
  if (request.attribute >= values.size()) return kUnsupported;
  request.value = values[request.attribute];
  return 0;
}

template <class Request>
int serve(int (*handler)(Driver&, Request&), void* data, uint32_t bytes) {
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  if (state.chip == nullptr || data == nullptr || bytes != sizeof(Request)) return kBadParameter;
  return handler(state, *static_cast<Request*>(data));
}

int raise_exception(const void* data, uint32_t bytes) {
  contact_dsp();
  Driver& state = driver();
  std::unique_lock lock(state.mutex);
  const Domain* domain =
      data != nullptr && bytes == sizeof(int) ? state.domain_at(*static_cast<const int*>(data)) : nullptr;
  if (domain == nullptr) return kBadParameter;
  const std::shared_ptr<Session> session = domain->session;
  lock.unlock();
  if (session == nullptr) return kBadState;
  session->kill();
  return 0;
}

int close_session(Driver& state, int& /*domain*/) {
  return state.report_violation(
      "session request 7 crashes some real drivers, and leaves the session open on others");
}

}  // namespace

HEXATILE_EXPORT int remote_session_control(uint32_t request, void* data, uint32_t bytes) noexcept {
  enum : uint32_t {
    kThreads = 1,
    kUnsigned = 2,
    kKill = 6,
    kClose = 7,
    kException = 9,
    kReserve = 13,
    kDomain = 14,
    kUri = 15
  };
  switch (request) {
    case kThreads:
      return serve(set_up_threads, data, bytes);
    case kUnsigned:
      return serve(allow_unsigned_code, data, bytes);
    case kKill:  // Linux's kernel has no such call
      return kUnsupported;
    case kClose:
      return serve(close_session, data, bytes);
    case kException:
      return raise_exception(data, bytes);
    case kReserve:
      return serve(reserve_session, data, bytes);
    case kDomain:
      return serve(find_domain, data, bytes);
    case kUri:
      return serve(build_uri, data, bytes);
    default:
      return kUnsupportedRequest;
  }
}

HEXATILE_EXPORT int remote_handle_control(uint32_t request, void* data, uint32_t bytes) noexcept {
  constexpr uint32_t kCapability = 2;
  return request == kCapability ? serve(report_capability, data, bytes) : kUnsupportedRequest;
}

// Latency modes are checked, and change nothing.
HEXATILE_EXPORT int remote_handle64_control(uint64_t handle, uint32_t request, void* data,
                                            uint32_t bytes) noexcept {
  constexpr uint32_t kLatency = 1, kLastMode = 3;
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  if (!state.handles.contains(handle))
    return state.report_violation("a request on a handle that is not open");
  if (request != kLatency) return kUnsupportedRequest;
  return data != nullptr && bytes == 8 && *static_cast<const uint32_t*>(data) <= kLastMode ? 0
                                                                                           : kBadParameter;
}

}  // namespace hexatile::sim
