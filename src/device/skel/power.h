#pragma once

#include <cstdint>

#include "platform/hexagon/imports.h"

namespace hexatile::device::skel {

// Clock and power votes. Firmware may refuse any of them, so each has an older form to fall back on.
// Every vote is cast under this object's address: the firmware keeps votes by client.
class Power {
 public:
  // Returns the wire::rpc::Vote bits that were refused. HMX must not be touched if its vote was.
  uint32_t raise(uint32_t hexagon_version, bool hmx);
  void drop();

  // An idle session lets the clocks fall, and raises them again for its next batch.
  void relax_clocks();
  void restore_clocks();

 private:
  bool vote(platform::PowerRequest request);
  bool vote_for_clocks(bool fast);

  bool fast_ = false;
  bool relaxed_ = false;
  bool vector_on_ = false;
  uint8_t matrix_request_ = 0;  // the type that powered HMX, if any did
};

}  // namespace hexatile::device::skel
