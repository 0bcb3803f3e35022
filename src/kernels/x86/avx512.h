#pragma once

#include "kernels/x86/common.h"

// The integer layer on AVX-512 with VNNI. kernels/cpu/isa.h documents the interface.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr bool kSignedCodes = false;
inline constexpr Prefetching kPrefetching = {.kib = 6, .streams = 1, .level = 1};  // the best on a Zen 5
inline constexpr Shape kDecodeShape = {.vectors = 4, .tokens = 1};
inline constexpr Shape kBatchShape = {.vectors = 4, .tokens = 3};
inline constexpr Shape kFloatShape = {.vectors = 4, .tokens = 6};
inline constexpr uint32_t kMaxDirectTokens = 9;
inline constexpr uint32_t kMinLongTokens = 32;

inline __m512i raw(auto vector) { return std::bit_cast<__m512i>(vector); }

inline Codes look_up(const int8_t* table, Codes index) {
  const __m512i all = _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
  return std::bit_cast<Codes>(_mm512_shuffle_epi8(all, raw(index)));
}

inline void pin([[maybe_unused]] auto& vector) {
#ifdef __AVX512BW__  // the tests' software model has no such registers
  __asm__ volatile("" : "+v"(vector));
#endif
}

struct TokenUnit {
  static constexpr uint32_t kTokens = 1;
  static constexpr uint32_t kLoadSteps = 1;
  template <Coding C>
  static constexpr uint32_t kRunSteps = 0;

  static Codes load(const int8_t* from) { return broadcast_step(from); }
  template <Coding C>
  static Ints dot(Ints run, Codes codes, Codes inputs, uint32_t /*step*/) {
    return std::bit_cast<Ints>(_mm512_dpbusd_epi32(raw(run), raw(codes), raw(inputs)));
  }
};
using BatchUnit = TokenUnit;

}  // namespace hexatile::kernels::HEXATILE_ISA
