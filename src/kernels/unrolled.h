#pragma once

#include <cstdint>

namespace hexatile::kernels {

// Calls body(0) to body(kCount - 1) in straight code, so that arrays indexed by its argument are registers.
// The native model of HVX has no registers to gain, and compiles far sooner with a loop.
template <uint32_t kCount, class Body>
[[gnu::always_inline]] inline void unrolled(Body body) {
#if defined(HEXATILE_ISA_HVX) && !defined(__hexagon__)
#pragma GCC unroll 1
  for (uint32_t i = 0; i < kCount; ++i) body(i);
#else
#pragma GCC unroll 64
  for (uint32_t i = 0; i < kCount; ++i) [[clang::always_inline]]
    body(i);
#endif
}

}  // namespace hexatile::kernels
