#pragma once

#include <algorithm>
#include <cstdint>

#include "base/sizes.h"
#include "device/target.h"

namespace hexatile::device {

// A bump allocator of offsets. A kernel lays out its memory with it in one function, which the compiler, the
// validator and the kernel itself all call.
class Allocator {
 public:
  uint32_t take(uint64_t bytes, uint32_t alignment = kVectorBytes) {
    const uint64_t offset = saturating_add(used_, alignment - 1) & ~uint64_t{alignment - 1};
    used_ = saturating_add(offset, bytes);
    return static_cast<uint32_t>(offset);
  }
  uint64_t used() const { return used_; }

 private:
  uint64_t used_ = 0;
};

struct Footprint {
  uint64_t scratch_bytes = 0;
  uint64_t workspace_bytes = 0;
  uint64_t stream_bytes = 0;  // the most that one thread holds of its stream at once

  bool fits(const Target& target) const {
    return scratch_bytes <= target.op_scratch_bytes() && workspace_bytes <= target.workspace_bytes &&
           stream_bytes <= target.stream_bytes_per_thread();
  }
};

// The footprint of a command that may run either of two kernels.
inline Footprint larger_of(const Footprint& a, const Footprint& b) {
  return {std::max(a.scratch_bytes, b.scratch_bytes), std::max(a.workspace_bytes, b.workspace_bytes),
          std::max(a.stream_bytes, b.stream_bytes)};
}

// The footprint of an invalid tuning.
inline constexpr Footprint kNeverFits{UINT64_MAX, UINT64_MAX};

}  // namespace hexatile::device
