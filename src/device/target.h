#pragma once

#include <cstdint>

#include "base/sizes.h"

namespace hexatile::device {

inline constexpr uint32_t kMaxThreads = 64;

// What the compiler must know about an engine. The DSP reports its own values.
struct Target {
  uint32_t hexagon_version = 0;  // 73, 75, ...; 0 for the CPU engine, which has no DMA and a coherent cache
  uint32_t threads = 1;
  uint32_t scratch_bytes = 0;    // VTCM on the NPU; 2 KiB aligned and inside one page
  uint32_t workspace_bytes = 0;  // the device's private, cached memory, for data that scalar code reads
  uint32_t hmx = 0;              // 1 if HMX may be used

  bool is_npu() const { return hexagon_version != 0; }
  bool operator==(const Target&) const = default;

  // The front of VTCM, where each thread fetches weights for a later command.
  uint32_t prefetch_bytes_per_thread() const {
    return is_npu() ? round_down(scratch_bytes / 16 / threads, 2 * kKiB) : 0;
  }
  // What is left for the running command.
  uint32_t op_scratch_bytes() const { return scratch_bytes - threads * prefetch_bytes_per_thread(); }
};

inline constexpr uint32_t kNpuWorkspaceBytes = 2 * kMiB;

}  // namespace hexatile::device
