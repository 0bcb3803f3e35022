#pragma once

#include <algorithm>

#include "kernels/x86/common.h"

// The integer layer on AVX2. kernels/cpu/isa.h documents the interface.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr bool kSignedCodes = true;
inline constexpr Prefetching kPrefetching = {.kib = 54, .streams = 3, .level = 2};  // the best on a Zen 3
inline constexpr Shape kDecodeShape = {.vectors = 4, .tokens = 1};
inline constexpr Shape kBatchShape = {.vectors = 2, .tokens = 4};
inline constexpr Shape kFloatShape = {.vectors = 2, .tokens = 6};
inline constexpr uint32_t kMaxDirectTokens = 2;
inline constexpr uint32_t kMinLongTokens = UINT32_MAX;  // 8-bit codes cost more here than long sums save

inline __m256i raw(auto vector) { return std::bit_cast<__m256i>(vector); }

inline Codes look_up(const int8_t* table, Codes index) {
  const __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
  return std::bit_cast<Codes>(_mm256_shuffle_epi8(both, raw(index)));
}

// Stops the compiler from regrouping a chain of additions, which would spill registers.
inline void pin(auto& vector) { __asm__ volatile("" : "+x"(vector)); }

struct TokenUnit {
  static constexpr uint32_t kTokens = 1;
  static constexpr uint32_t kLoadSteps = 1;
  // vpmaddubsw leaves sums of two products in 16 bits. Those of narrow codes can be added up in 16 bits for
  // a run of steps before they are widened: a run of 2^(7 - bits) stays below 2 * 127 * 128.
  template <Coding C>
  static constexpr uint32_t kRunSteps = C.bits == 8 ? 1 : std::min(C.steps(), 128U >> C.bits);

  static Codes load(const int8_t* from) { return broadcast_step(from); }
  template <Coding C>
  static Ints dot(Ints run, Codes codes, Codes inputs, uint32_t /*step*/) {
    const __m256i values = raw(inputs);
    // The first operand is unsigned, so a signed code gives its sign to the input.
    const __m256i pairs =
        C.bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(raw(codes)), _mm256_sign_epi8(values, raw(codes)))
                    : _mm256_maddubs_epi16(raw(codes), values);
    return std::bit_cast<Ints>(_mm256_add_epi16(raw(run), pairs));
  }
  static Ints widen(Ints run) {
    return std::bit_cast<Ints>(_mm256_madd_epi16(raw(run), _mm256_set1_epi16(1)));
  }
};
using BatchUnit = TokenUnit;

}  // namespace hexatile::kernels::HEXATILE_ISA
