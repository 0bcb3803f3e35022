#pragma once

#include <cstdint>

#include "device/skel/power_requests.h"
#include "platform/hexagon/imports.h"

namespace hexatile::device::skel {

// Clock and power votes. Firmware may refuse any of them, so each has an older form to fall back on.
// The firmware keeps votes by client, and this object's address identifies ours.
class Power {
 public:
  // Returns the wire::rpc::Vote bits that were refused. HMX must not be touched if its vote was.
  uint32_t raise(uint32_t hexagon_version, bool hmx);
  void drop();

  // An idle session withdraws its clock vote and may sleep. It votes again for its next batch.
  void relax_clocks();
  void restore_clocks();

 private:
  bool vote(platform::PowerRequest request);
  // Returns the wire::rpc::Vote bits that were refused.
  uint32_t vote_for_clocks(Corner corner);

  bool has_clock_vote_ = false;
  bool is_relaxed_ = false;
  bool is_hvx_on_ = false;
  PowerType hmx_type_ = PowerType::kNone;  // the request that powered HMX
};

}  // namespace hexatile::device::skel
