#pragma once

#include <immintrin.h>

#include <bit>

#include "kernels/cpu/coding.h"

// The integer layer on AVX-512 with VNNI. kernels/cpu/isa.h documents the interface.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr bool kSignedCodes = false;
inline constexpr bool kSignedDot = false;
inline constexpr Prefetching kPrefetching = {.kib = 24, .streams = 1};  // the best on a Zen 5
inline constexpr Shape kPrefillShape = {.vectors = 4, .tokens = 4};
inline constexpr Shape kFloatShape = {.vectors = 4, .tokens = 6};

inline __m512i raw(auto vector) { return std::bit_cast<__m512i>(vector); }

inline Codes look_up(const int8_t* table, Codes index) {
  const __m512i all = _mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
  return std::bit_cast<Codes>(_mm512_shuffle_epi8(all, raw(index)));
}

inline void pin(auto& /*vector*/) {}

template <Coding C>
inline constexpr uint32_t kRunSteps = C.steps();

inline constexpr uint32_t kLoadSteps = 1;
inline Codes load_inputs(const int8_t* from) {
  return std::bit_cast<Codes>(splat_int(tiles::read<int32_t>(reinterpret_cast<const std::byte*>(from))));
}

template <Coding C>
inline Ints dot_step(Ints run, Codes codes, Codes inputs, uint32_t /*step*/) {
  return std::bit_cast<Ints>(_mm512_dpbusd_epi32(raw(run), raw(codes), raw(inputs)));
}

inline Ints finish_run(Ints run) { return run; }

}  // namespace hexatile::kernels::HEXATILE_ISA
