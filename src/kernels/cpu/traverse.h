#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "kernels/cpu/isa.h"

// Loops over tokens, and prefetching of weights. A prefetch never faults, and what lies past a panel's end
// is usually the next panel.
namespace hexatile::kernels::HEXATILE_ISA {

// Some cores read memory faster in several streams than in one. So while a kernel works through a window of
// addresses in order, it prefetches the next window as that many streams.
template <uint32_t kBytes>
class StreamPrefetcher {
 public:
  // For a kernel that is about to use kBytes from `position`.
  explicit StreamPrefetcher(const std::byte* position) {
    const size_t offset = kStreams == 1 ? 0 : reinterpret_cast<uintptr_t>(position) % kWindowBytes;
    first_ = reinterpret_cast<uintptr_t>(position) - offset + kWindowBytes + offset / kStreams;
  }

  // Prefetches are spread among the arithmetic: a burst of them stalls it.
  void prefetch(uint32_t part, uint32_t parts) const {
    HEXATILE_UNROLL for (uint32_t line = part * kLines / parts; line < (part + 1) * kLines / parts; ++line) {
      const uintptr_t address =
          first_ + line % kStreams * (kWindowBytes / kStreams) + line / kStreams * kLineBytes;
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - kPrefetching.level);
    }
  }

 private:
  static constexpr uint32_t kWindowBytes = kPrefetching.kib * kKiB;
  static constexpr uint32_t kStreams = kPrefetching.streams;
  static constexpr uint32_t kLines = round_up(ceil_div(kBytes, kLineBytes), kStreams);

  uintptr_t first_;
};

// Brings the next slice into the L2 cache, a little in each of the `steps` of the work on this one.
class SlicePrefetcher {
 public:
  SlicePrefetcher(const std::byte* next, uint32_t bytes, uint32_t steps)
      : next_(next), step_bytes_(ceil_div(bytes, steps)) {}

  void advance() {
    const std::byte* from = next_;
    next_ += step_bytes_;
    HEXATILE_ROLLED for (; from < next_; from += kLineBytes) __builtin_prefetch(from, 0, 2);
  }

 private:
  const std::byte* next_;
  uint32_t step_bytes_;
};

template <uint32_t kBytes>
inline void prefetch_lines(const void* data) {
  HEXATILE_UNROLL for (uint32_t at = 0; at < kBytes; at += kLineBytes)
      __builtin_prefetch(static_cast<const std::byte*>(data) + at);
}

// Calls work<Shape>(first token) with whole groups of S.tokens, then with one narrower shape for the rest.
template <Shape S>
inline void for_token_groups(uint32_t tokens, const auto& work, uint32_t first = 0) {
  for (; first + S.tokens <= tokens; first += S.tokens) work.template operator()<S>(first);
  if constexpr (S.tokens > 1) for_token_groups<Shape{S.vectors, S.tokens - 1}>(tokens, work, first);
}

}  // namespace hexatile::kernels::HEXATILE_ISA
