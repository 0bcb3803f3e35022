#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "kernels/cpu/coding.h"

// Walking over tokens, and ahead of the weights. A prefetch never faults, and what lies past a panel's end
// is usually the next panel.
namespace hexatile::kernels::HEXATILE_ISA {

#ifndef PF
#define PF 4096
#endif
#ifndef PL
#define PL 3
#endif
inline constexpr uint32_t kPrefetchBytes = PF;

inline void prefetch(const std::byte*& next, uint32_t bytes) {
  HEXATILE_UNROLL for (uint32_t line = 0; line < bytes; line += kLineBytes) __builtin_prefetch(next + line, 0, PL);
  next += bytes;
}

// Brings the next slice into the L2 cache, spread over the `turns` that the work on this one takes.
class Lookahead {
 public:
  Lookahead(const std::byte* next, uint32_t bytes, uint32_t turns)
      : next_(next), turn_bytes_(ceil_div(bytes, turns)) {}

  void advance() {
    const std::byte* from = next_;
    next_ += turn_bytes_;
    HEXATILE_ROLLED for (; from < next_; from += kLineBytes) __builtin_prefetch(from, 0, 2);
  }

 private:
  const std::byte* next_;
  uint32_t turn_bytes_;
};

// Calls work<Shape>(first token) with whole groups of S.tokens, then with one narrower shape for the rest.
template <Shape S>
inline void for_token_groups(uint32_t tokens, const auto& work, uint32_t first = 0) {
  for (; first + S.tokens <= tokens; first += S.tokens) work.template operator()<S>(first);
  if constexpr (S.tokens > 1) for_token_groups<Shape{S.vectors, S.tokens - 1}>(tokens, work, first);
}

}  // namespace hexatile::kernels::HEXATILE_ISA
