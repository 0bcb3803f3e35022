#pragma once

#include <cstdint>

#include "base/sizes.h"

namespace hexatile::device {

inline constexpr uint32_t kMaxThreads = 64;

// What the host must know of an engine to plan for it. Fixed-width: the DSP reports its own.
struct Target {
  uint32_t hexagon_version = 0;  // 73, 75, ...; 0 for the CPU engine, which has no DMA and a coherent cache
  uint32_t threads = 1;
  uint32_t scratch_bytes = 0;    // VTCM on the NPU; 2 KiB aligned and inside one page
  uint32_t workspace_bytes = 0;  // cached memory of the device's own, for what scalar code reads
  uint32_t hmx = 0;              // 1 if HMX may be used

  bool is_npu() const { return hexagon_version != 0; }
  bool operator==(const Target&) const = default;

  // The front of VTCM, where each thread fetches weights for a later command.
  uint32_t lookahead_bytes_per_thread() const {
    return is_npu() ? round_down(scratch_bytes / 16 / threads, 2 * kKiB) : 0;
  }
  // What is left for the running command.
  uint32_t op_scratch_bytes() const { return scratch_bytes - threads * lookahead_bytes_per_thread(); }
};

inline constexpr uint32_t kNpuWorkspaceBytes = 2 * kMiB;

}  // namespace hexatile::device
