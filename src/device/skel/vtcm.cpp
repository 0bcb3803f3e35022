#include "device/skel/vtcm.h"

#include <bit>

#include "base/sizes.h"
#include "platform/hexagon/imports.h"

namespace hexatile::device::skel {
namespace {

using namespace platform;

constexpr uint32_t kMaxPageBytes = 16 * kMiB;
constexpr uint32_t kMinPageBytes = 256 * kKiB;
constexpr uint32_t kTileBytes = 2 * kKiB;

// The first wait lets an idle program release VTCM. Otherwise a brief use would shrink the whole session's
// page.
constexpr uint32_t kFirstWaitUs = 200'000;
constexpr uint32_t kLaterWaitUs = 20'000;

uint32_t total_bytes() {
  uint32_t total = 0;
  uint32_t available = 0;
  VtcmLayout total_layout{};
  VtcmLayout available_layout{};
  const bool known =
      HEXATILE_HAS_IMPORT(compute_resource_query_VTCM) &&
      compute_resource_query_VTCM(0, &total, &total_layout, &available, &available_layout) == 0;
  return known && total != 0 && total < kMaxPageBytes ? total : kMaxPageBytes;
}

int on_release_request(uint32_t /*context*/, void* wanted) {
  __atomic_store_n(static_cast<uint32_t*>(wanted), 1, __ATOMIC_RELAXED);
  return 0;
}

}  // namespace

bool Vtcm::acquire_largest(bool with_hmx) {
  with_hmx_ = with_hmx;
  if (with_hmx && !HEXATILE_HAS_IMPORT(compute_resource_attr_set_hmx_param)) return false;
  uint32_t wait_us = kFirstWaitUs;
  for (page_bytes_ = std::bit_floor(total_bytes()); page_bytes_ >= kMinPageBytes; page_bytes_ /= 2) {
    if (acquire(page_bytes_, wait_us)) return true;
    wait_us = kLaterWaitUs;
  }
  return false;
}

bool Vtcm::acquire(uint32_t bytes, uint32_t timeout_us) {
  ResourceAttributes attributes{};
  // An HMX operand must not cross a page, so the request is for exactly one page.
  if (compute_resource_attr_init(&attributes) != 0 ||
      compute_resource_attr_set_vtcm_param_v2(&attributes, bytes, bytes, bytes) != 0 ||
      (with_hmx_ && compute_resource_attr_set_hmx_param(&attributes, 1) != 0)) {
    return false;
  }
  __atomic_store_n(&wanted_, 0, __ATOMIC_RELAXED);
  if (HEXATILE_HAS_IMPORT(compute_resource_attr_set_release_callback)) {
    compute_resource_attr_set_release_callback(&attributes, on_release_request, &wanted_);
  }
  context_ = compute_resource_acquire(&attributes, timeout_us);
  if (context_ == 0) return false;

  void* address = nullptr;
  uint32_t granted = 0;
  if (compute_resource_attr_get_vtcm_ptr_v2(&attributes, &address, &granted) != 0 || address == nullptr ||
      granted < bytes || reinterpret_cast<uintptr_t>(address) % kTileBytes != 0) {
    release();
    return false;
  }
  data_ = static_cast<std::byte*>(address);
  return true;
}

void Vtcm::release() {
  if (context_ != 0) compute_resource_release(context_);
  context_ = 0;
  data_ = nullptr;
}

// An unaligned access that runs off the end of VTCM faults, so the last tile stays empty.
uint32_t Vtcm::usable_bytes() const { return page_bytes_ - kTileBytes; }

}  // namespace hexatile::device::skel
