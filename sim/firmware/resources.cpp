// The manager of VTCM and HMX.
#include <bit>

#include "sim/firmware/firmware.h"
#include "sim/units/hmx_unit.h"
#include "sim/units/threads.h"
#include "sim/units/vtcm.h"

namespace hexatile::platform {
namespace {

using namespace sim::units;
using sim::firmware::require_import;

constexpr int kBadParameter = sim::kOnDsp + sim::kBadParameter;
constexpr uint32_t kInitialised = 0x52455352;
constexpr uint32_t kDefaultPageBytes = 256 * kKiB;  // the smallest that has been seen

// What ResourceAttributes holds.
struct [[gnu::may_alias]] Request {
  uint32_t magic;
  uint32_t bytes;
  uint32_t min_page_bytes;
  uint32_t min_bytes;
  bool hmx;
  bool cached;
  int (*on_release_wanted)(uint32_t, void*);
  void* argument;
  uint32_t granted_bytes;
  uint32_t page_bytes;
};

struct Context {
  uint32_t id;  // 0 for a free record
  Request request;
  bool held;  // in cache mode, only between acquire_cached and release_cached
  bool release_requested;
};

std::array<Context, 2> contexts;  // VTCM and HMX may each have their own
uint32_t last_id = 0;
uint32_t busy_attempts = 0;
uint32_t hmx_context = 0;  // the context through which HMX is locked

Request& request_in(ResourceAttributes* attributes) {
  auto& request = *reinterpret_cast<Request*>(attributes);
  if (request.magic != kInitialised) fail("resource attributes were used before compute_resource_attr_init");
  return request;
}

Context& context_of(uint32_t id) {
  for (Context& context : contexts) {
    if (context.id == id && id != 0) return context;
  }
  fail("resource context {} does not exist", {id});
}

uint32_t largest_page() {
  return setup.faults.vtcm_page_kib != 0 ? setup.faults.vtcm_page_kib * kKiB
                                         : std::bit_ceil(setup.vtcm_bytes);
}

// Pages are as small as the request allows.
bool plan_vtcm(Request& request) {
  if (request.bytes == 0) return true;
  const uint32_t min_bytes = request.min_bytes != 0 ? request.min_bytes : request.bytes;
  if (min_bytes > setup.vtcm_bytes || request.min_page_bytes > largest_page()) return false;
  request.granted_bytes =
      round_up(request.bytes < setup.vtcm_bytes ? request.bytes : setup.vtcm_bytes, 4 * kKiB);
  request.page_bytes =
      request.min_page_bytes > kDefaultPageBytes ? std::bit_ceil(request.min_page_bytes) : kDefaultPageBytes;
  if (request.page_bytes > largest_page()) request.page_bytes = largest_page();
  return true;
}

bool try_acquire(Context& context) {
  if (context.request.bytes != 0) {
    if (++busy_attempts <= setup.faults.vtcm_busy) return false;
    if (setup.faults.vtcm_kept != 0 && report->counters.vtcm_releases != 0) {
      report->fault_injected = 1;
      return false;
    }
    vtcm::grant(context.request.granted_bytes, context.request.page_bytes);
  }
  context.held = true;
  return true;
}

void release_held(Context& context) {
  if (hmx::is_locked() && hmx_context == context.id)
    fail("a resource context was released while HMX is locked");
  if (context.request.bytes != 0) vtcm::revoke();
  if (context.release_requested) ++report->counters.vtcm_releases;
  context.held = context.release_requested = false;
}

}  // namespace

int compute_resource_attr_init(ResourceAttributes* attributes) {
  *reinterpret_cast<Request*>(attributes) = {.magic = kInitialised};
  return 0;
}

int compute_resource_attr_set_vtcm_param_v2(ResourceAttributes* attributes, uint32_t bytes,
                                            uint32_t min_page_bytes, uint32_t min_bytes) {
  Request& request = request_in(attributes);
  if (min_bytes > bytes) return kBadParameter;
  request.bytes = bytes;
  request.min_page_bytes = min_page_bytes;
  request.min_bytes = min_bytes;
  return 0;
}

int compute_resource_attr_get_vtcm_ptr_v2(ResourceAttributes* attributes, void** address, uint32_t* bytes) {
  *bytes = request_in(attributes).granted_bytes;
  *address = *bytes != 0 ? vtcm::base() : nullptr;
  return *bytes != 0 ? 0 : kBadParameter;
}

int compute_resource_attr_set_hmx_param(ResourceAttributes* attributes, uint8_t enable) {
  require_import(__func__);
  request_in(attributes).hmx = enable != 0;
  return 0;
}

int compute_resource_attr_set_cache_mode(ResourceAttributes* attributes, uint8_t enable) {
  require_import(__func__);
  request_in(attributes).cached = enable != 0;
  return 0;
}

int compute_resource_attr_set_serialize(ResourceAttributes* attributes, uint8_t /*enable*/) {
  require_import(__func__);
  request_in(attributes);
  return 0;
}

int compute_resource_attr_set_release_callback(ResourceAttributes* attributes,
                                               int (*callback)(uint32_t, void*), void* argument) {
  require_import(__func__);
  request_in(attributes).on_release_wanted = callback;
  request_in(attributes).argument = argument;
  return 0;
}

uint32_t compute_resource_acquire(ResourceAttributes* attributes, uint32_t /*timeout_us*/) {
  Request request = request_in(attributes);
  if (!plan_vtcm(request) || (request.hmx && setup.faults.no_hmx != 0)) return 0;
  Context* free = nullptr;
  for (Context& context : contexts) {
    if (context.id == 0) {
      free = &context;
    } else if ((context.request.hmx && request.hmx) || (context.request.bytes != 0 && request.bytes != 0)) {
      return 0;
    }
  }
  if (free == nullptr) return 0;
  Context context{.id = ++last_id, .request = request};
  if (!request.cached && !try_acquire(context)) return 0;
  *free = context;
  request_in(attributes) = request;
  return context.id;
}

int compute_resource_release(uint32_t id) {
  Context& context = context_of(id);
  if (context.held) release_held(context);
  context = {};
  return 0;
}

int compute_resource_acquire_cached(uint32_t id, uint32_t /*timeout_us*/) {
  require_import(__func__);
  Context& context = context_of(id);
  if (!context.request.cached || context.held) return kBadParameter;
  return try_acquire(context) ? 0 : sim::kOnDsp + sim::kExpired;
}

int compute_resource_release_cached(uint32_t id) {
  require_import(__func__);
  Context& context = context_of(id);
  if (!context.request.cached || !context.held) return kBadParameter;
  release_held(context);
  return 0;
}

int compute_resource_update_priority(uint32_t id, uint16_t /*priority*/) {
  require_import(__func__);
  context_of(id);
  return 0;
}

int compute_resource_query_VTCM(uint32_t application, uint32_t* total_bytes, VtcmLayout* total_layout,
                                uint32_t* available_bytes, VtcmLayout* available_layout) {
  require_import(__func__);
  if (application != 0 || total_layout == nullptr || available_layout == nullptr) return kBadParameter;
  *total_bytes = setup.vtcm_bytes;
  *available_bytes = setup.vtcm_bytes - vtcm::granted_bytes();
  *total_layout = *available_layout = {};
  return 0;
}

int compute_resource_hmx_lock(uint32_t id) {
  require_import(__func__);
  const Context& context = context_of(id);
  if (!context.request.hmx || !context.held || !hmx::lock()) return kBadParameter;
  hmx_context = id;
  return 0;
}

int compute_resource_hmx_unlock(uint32_t id) {
  require_import(__func__);
  context_of(id);
  hmx::unlock();
  return 0;
}

}  // namespace hexatile::platform

void hexatile::sim::firmware::ask_for_vtcm() {
  for (platform::Context& context : platform::contexts) {
    if (!context.held || context.release_requested || context.request.on_release_wanted == nullptr) continue;
    context.release_requested = true;
    context.request.on_release_wanted(context.id, context.request.argument);
  }
}
