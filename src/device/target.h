#pragma once

#include <algorithm>
#include <cstdint>

#include "base/sizes.h"

namespace hexatile::device {

inline constexpr uint32_t kMaxThreads = 64;
inline constexpr uint32_t kScratchAlignment = 2 * kKiB;

// What the compiler must know about an engine. The DSP reports its own values.
struct Target {
  uint32_t hexagon_version = 0;  // 73, 75, ...; 0 for the CPU engine, which has no DMA and a coherent cache
  uint32_t threads = 1;
  uint32_t scratch_bytes = 0;    // VTCM on the NPU; 2 KiB aligned and inside one page
  uint32_t workspace_bytes = 0;  // the device's private, cached memory, for data that scalar code reads
  uint32_t hmx = 0;              // 1 if FP16 HMX may be used
  uint32_t integer_hmx = 0;      // likewise; see also compiler::kUncorrectedIntegerHmx

  // VTCM holds each thread's stream, then the values that live across commands, then the running command's
  // scratchpad. An engine leaves these two at 0. A program may choose the first, and each of its commands the
  // second.
  uint32_t stream_bytes = 0;
  uint32_t value_bytes = 0;

  bool is_npu() const { return hexagon_version != 0; }
  bool operator==(const Target&) const = default;

  uint32_t stream_bytes_per_thread() const {
    if (!is_npu() || stream_bytes != 0) return stream_bytes;
    constexpr uint32_t kLongestSlice = 64 * kKiB;  // of those that cannot be cut shorter
    const uint32_t each = scratch_bytes / threads;
    return round_down(std::max(each / 12, std::min(kLongestSlice, each / 2)), kScratchAlignment);
  }
  // Where the running command's scratchpad begins, and its size.
  uint64_t op_scratch_offset() const { return uint64_t{threads} * stream_bytes_per_thread() + value_bytes; }
  uint32_t op_scratch_bytes() const {
    return scratch_bytes - static_cast<uint32_t>(std::min<uint64_t>(op_scratch_offset(), scratch_bytes));
  }
};

// Reading exact sums out of integer HMX takes its `cvt` instruction.
inline constexpr uint32_t kFirstIntegerHmxVersion = 73;

inline constexpr uint32_t kNpuWorkspaceBytes = 2 * kMiB;

}  // namespace hexatile::device
