#pragma once

#include <immintrin.h>

#include <algorithm>
#include <bit>

#include "kernels/cpu/coding.h"

// The integer layer on AVX2. kernels/cpu/isa.h documents the interface.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr bool kSignedCodes = true;
inline constexpr bool kSignedDot = false;
inline constexpr Prefetching kPrefetching = {.kib = 54, .streams = 3};  // the best on a Zen 3
inline constexpr Shape kPrefillShape = {.vectors = 2, .tokens = 4};
inline constexpr Shape kFloatShape = {.vectors = 2, .tokens = 6};

inline __m256i raw(auto vector) { return std::bit_cast<__m256i>(vector); }

inline Codes look_up(const int8_t* table, Codes index) {
  const __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
  return std::bit_cast<Codes>(_mm256_shuffle_epi8(both, raw(index)));
}

// Stops the compiler from regrouping a chain of additions, which would spill registers.
inline void pin(auto& vector) { __asm__ volatile("" : "+x"(vector)); }

// vpmaddubsw leaves sums of two products in 16 bits. Those of narrow codes can be added up in 16 bits for
// a run of steps before they are widened: a run of 2^(7 - bits) stays below 2 * 127 * 128.
template <Coding C>
inline constexpr uint32_t kRunSteps = C.bits == 8 ? 1 : std::min(C.steps(), 128U >> C.bits);

inline constexpr uint32_t kLoadSteps = 1;
inline Codes load_inputs(const int8_t* from) {
  return std::bit_cast<Codes>(splat_int(tiles::read<int32_t>(reinterpret_cast<const std::byte*>(from))));
}

template <Coding C>
inline Ints dot_step(Ints run, Codes codes, Codes inputs, uint32_t /*step*/) {
  const __m256i values = raw(inputs);
  // The first operand is unsigned, so a signed code gives its sign to the input.
  const __m256i pairs =
      C.bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(raw(codes)), _mm256_sign_epi8(values, raw(codes)))
                  : _mm256_maddubs_epi16(raw(codes), values);
  return std::bit_cast<Ints>(_mm256_add_epi16(raw(run), pairs));
}

inline Ints finish_run(Ints run) {
  return std::bit_cast<Ints>(_mm256_madd_epi16(raw(run), _mm256_set1_epi16(1)));
}

}  // namespace hexatile::kernels::HEXATILE_ISA
