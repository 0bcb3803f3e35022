#include "device/skel/power.h"

#include <type_traits>

#include "wire/rpc.h"

namespace hexatile::device::skel {
namespace {

namespace rpc = wire::rpc;
using namespace platform;

constexpr uint32_t kBusyLatencyUs = 40;
constexpr uint32_t kIdleLatencyUs = 0xFFFF;

template <class Payload>
PowerRequest request_of(PowerType type, const Payload& payload) {
  static_assert(std::has_unique_object_representations_v<Payload>, "padding would not be zero");
  PowerRequest request{.type = static_cast<uint8_t>(type)};
  __builtin_memcpy(request.payload.data(), &payload, sizeof(payload));
  return request;
}

// A corner pins the clocks there and turns scaling off. Corner::kNone withdraws that vote.
PowerRequest dcvs_v2(Corner corner) {
  const bool is_idle = corner == Corner::kNone;
  return request_of(PowerType::kDcvsV2, DcvsV2{.enable_dcvs = is_idle,
                                               .dcvs_option = kDcvsPerformanceMode,
                                               .set_latency = 1,
                                               .latency_us = is_idle ? kIdleLatencyUs : kBusyLatencyUs,
                                               .clocks = {1, corner, corner, corner}});
}

// The same, and a corner also keeps the DSP from sleeping.
PowerRequest dcvs_v3(Corner corner) {
  const bool is_idle = corner == Corner::kNone;
  return request_of(PowerType::kDcvsV3, DcvsV3{.set_dcvs = 1,
                                               .enable_dcvs = is_idle,
                                               .dcvs_option = kDcvsPerformanceMode,
                                               .set_latency = 1,
                                               .latency_us = is_idle ? kIdleLatencyUs : kBusyLatencyUs,
                                               .core = {1, corner, corner, corner},
                                               .bus = {1, corner, corner, corner},
                                               .set_sleep = 1,
                                               .disable_sleep = !is_idle});
}

// Without the first option, the firmware caps a vote for the bus at the corner "turbo plus". True if it has
// both.
bool add_memory_options(PowerRequest& request, bool enable) {
  const bool has_bus = HEXATILE_HAS_IMPORT(sysmon_set_dcvs_v3_protected_bus_corners) &&
                       sysmon_set_dcvs_v3_protected_bus_corners(&request, enable ? 1 : 0) == 0;
  const bool has_ddr = HEXATILE_HAS_IMPORT(sysmon_set_ddr_perf_mode) &&
                       sysmon_set_ddr_perf_mode(&request, enable ? 1 : 0) == 0;
  return has_bus && has_ddr;
}

PowerRequest hmx_power(PowerType type, bool on) {
  if (type == PowerType::kHmx) return request_of(type, uint8_t{on});
  constexpr uint16_t kMaxCorner = 0xFFFF;
  return request_of(type, on ? HmxV2{.set_power = 1,
                                     .power_up = 1,
                                     .set_clock = 1,
                                     .corners = {kMaxCorner, kMaxCorner, kMaxCorner}}
                             : HmxV2{.set_power = 1});
}

}  // namespace

bool Power::vote(PowerRequest request) { return HAP_power_set(this, &request) == 0; }

uint32_t Power::vote_for_clocks(Corner corner) {
  PowerRequest request = dcvs_v3(corner);
  const bool has_options = add_memory_options(request, corner != Corner::kNone);
  if (vote(request)) return has_options ? 0U : rpc::kMemoryVote;
  if (vote(dcvs_v3(corner))) return rpc::kMemoryVote;
  const bool accepted = vote(dcvs_v2(corner)) || (corner == Corner::kMax && vote(dcvs_v2(Corner::kTurbo)));
  return rpc::kMemoryVote | rpc::kDcvsV3Vote | (accepted ? 0U : rpc::kClockVote);
}

uint32_t Power::raise(uint32_t hexagon_version, bool hmx) {
  // The first accepted vote cancels the default high clock, so the clock goes first.
  uint32_t refused = vote_for_clocks(Corner::kMax);
  has_clock_vote_ = (refused & rpc::kClockVote) == 0;
  if (has_clock_vote_ && !vote(request_of(PowerType::kClientClass, kComputeClass)))
    refused |= rpc::kClassVote;
  is_hvx_on_ = vote(request_of(PowerType::kHvx, uint8_t{1}));
  if (!is_hvx_on_) refused |= rpc::kHvxVote;
  if (!hmx) return refused;

  // Before v75 HMX has no clock of its own.
  if (hexagon_version >= 75 && vote(hmx_power(PowerType::kHmxV2, true))) {
    hmx_type_ = PowerType::kHmxV2;
    return refused;
  }
  if (vote(hmx_power(PowerType::kHmx, true))) hmx_type_ = PowerType::kHmx;
  return refused | rpc::kHmxV2Vote | (hmx_type_ == PowerType::kNone ? rpc::kHmxVote : 0U);
}

void Power::drop() {
  if (hmx_type_ != PowerType::kNone) vote(hmx_power(hmx_type_, false));
  if (is_hvx_on_) vote(request_of(PowerType::kHvx, uint8_t{0}));
  relax_clocks();
  *this = {};
}

void Power::relax_clocks() {
  if (!has_clock_vote_ || is_relaxed_) return;
  vote_for_clocks(Corner::kNone);
  is_relaxed_ = true;
}

void Power::restore_clocks() {
  if (is_relaxed_) vote_for_clocks(Corner::kMax);
  is_relaxed_ = false;
}

}  // namespace hexatile::device::skel
