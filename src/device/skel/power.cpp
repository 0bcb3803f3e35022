#include "device/skel/power.h"

#include <initializer_list>

#include "wire/rpc.h"

namespace hexatile::device::skel {
namespace {

using platform::PowerRequest;

enum RequestType : uint8_t {
  kHvx = 2,
  kClientClass = 3,
  kDcvsV2 = 7,
  kDcvsV3 = 12,
  kHmx = 13,
  kHmxWithClock = 14,
};

enum Corner : uint8_t { kNoCorner = 0, kTurbo = 6, kMaxCorner = 255 };

constexpr uint8_t kComputeClass = 4;
constexpr uint8_t kPerformanceMode = 0x10;
constexpr uint8_t kWakeLatencyUs = 40;

// The payload of every type starts at byte 8.
PowerRequest request_of(RequestType type, uint8_t first_field) {
  PowerRequest request;
  request.bytes[0] = type;
  request.bytes[8] = first_field;
  return request;
}

void set_corners(PowerRequest& request, uint32_t switch_offset, Corner corner) {
  request.bytes[switch_offset] = 1;
  for (uint32_t target_min_max = 4; target_min_max < 7; ++target_min_max) {
    request.bytes[switch_offset + target_min_max] = corner;
  }
}

// With a corner, scaling is off and the clocks are pinned there.
PowerRequest dcvs_v3(Corner corner) {
  PowerRequest request = request_of(kDcvsV3, 1);
  request.bytes[9] = corner == kNoCorner ? 1 : 0;
  request.bytes[10] = kPerformanceMode;
  request.bytes[11] = 1;
  request.bytes[12] = corner == kNoCorner ? 0xFF : kWakeLatencyUs;
  request.bytes[13] = corner == kNoCorner ? 0xFF : 0;
  set_corners(request, 16, corner);  // core
  set_corners(request, 36, corner);  // bus
  return request;
}

PowerRequest dcvs_v2(Corner corner) {
  PowerRequest request = request_of(kDcvsV2, corner == kNoCorner ? 1 : 0);
  request.bytes[9] = kPerformanceMode;
  request.bytes[10] = 1;
  request.bytes[12] = corner == kNoCorner ? 0xFF : kWakeLatencyUs;
  request.bytes[13] = corner == kNoCorner ? 0xFF : 0;
  set_corners(request, 16, corner);
  return request;
}

PowerRequest hmx_power(uint8_t type, bool on) {
  if (type == kHmx) return request_of(kHmx, on ? 1 : 0);
  PowerRequest request = request_of(kHmxWithClock, 1);
  if (on) {
    request.bytes[9] = 1;
    request.bytes[10] = 1;
    for (uint32_t corners = 12; corners < 18; ++corners) request.bytes[corners] = 0xFF;
  }
  return request;
}

}  // namespace

bool Power::vote(PowerRequest request) { return platform::HAP_power_set(this, &request) == 0; }

bool Power::vote_for_clocks(bool fast) {
  if (!fast) return vote(dcvs_v3(kNoCorner)) || vote(dcvs_v2(kNoCorner));
  return vote(dcvs_v3(kMaxCorner)) || vote(dcvs_v2(kMaxCorner)) || vote(dcvs_v2(kTurbo));
}

uint32_t Power::raise(uint32_t hexagon_version, bool hmx) {
  // The first accepted vote cancels the default high clock, so the clock goes first.
  uint32_t refused = vote(dcvs_v3(kMaxCorner)) ? 0U : wire::rpc::kDcvsV3Vote;
  fast_ = refused == 0 || vote_for_clocks(true);
  if (fast_ && !vote(request_of(kClientClass, kComputeClass))) refused |= wire::rpc::kClassVote;
  vector_on_ = vote(request_of(kHvx, 1));
  for (const RequestType type : {kHmxWithClock, kHmx}) {
    const bool exists = type == kHmx || hexagon_version >= 75;
    if (hmx && exists && matrix_request_ == 0 && vote(hmx_power(type, true))) matrix_request_ = type;
  }
  if (hmx && matrix_request_ != kHmxWithClock) refused |= wire::rpc::kHmxV2Vote;
  if (!fast_) refused |= wire::rpc::kClockVote;
  if (!vector_on_) refused |= wire::rpc::kHvxVote;
  if (hmx && matrix_request_ == 0) refused |= wire::rpc::kHmxVote;
  return refused;
}

void Power::drop() {
  if (matrix_request_ != 0) vote(hmx_power(matrix_request_, false));
  if (vector_on_) vote(request_of(kHvx, 0));
  relax_clocks();
  *this = {};
}

void Power::relax_clocks() {
  if (!fast_ || relaxed_) return;
  vote_for_clocks(false);
  relaxed_ = true;
}

void Power::restore_clocks() {
  if (relaxed_) vote_for_clocks(true);
  relaxed_ = false;
}

}  // namespace hexatile::device::skel
