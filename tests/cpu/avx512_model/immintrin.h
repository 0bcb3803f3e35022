#pragma once

// Takes the place of the compiler's header, so that the AVX-512 kernels' own source runs on any processor.
// SIMDe supplies the instructions.
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/f16c.h>

// Out of line, or the unrolled kernels take minutes to compile.
[[gnu::noinline]] inline __m512i model_dpbusd(const __m512i& sums, const __m512i& a, const __m512i& b) {
  return simde_mm512_dpbusd_epi32(sums, a, b);
}

// SIMDe 0.7 has only the 256-bit conversions.
[[gnu::noinline]] inline __m512 model_cvtph_ps(const __m256i& halves) {
  const __m256 parts[] = {simde_mm256_cvtph_ps(simde_mm256_extracti128_si256(halves, 0)),
                          simde_mm256_cvtph_ps(simde_mm256_extracti128_si256(halves, 1))};
  return __builtin_bit_cast(__m512, parts);
}
[[gnu::noinline]] inline __m256i model_cvtps_ph(const __m512& floats) {
  struct Parts {
    __m256 low, high;
  };
  const auto [low, high] = __builtin_bit_cast(Parts, floats);
  return simde_mm256_set_m128i(simde_mm256_cvtps_ph(high, 0), simde_mm256_cvtps_ph(low, 0));
}

// NOLINTBEGIN(bugprone-reserved-identifier)
#undef _mm512_dpbusd_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_dpbusd_epi32 model_dpbusd
#define _mm512_cvtph_ps model_cvtph_ps
#define _mm512_cvtps_ph(floats, rounding) model_cvtps_ph(floats)
#define __AVX2__ 1
#define __AVX512F__ 1
#define __AVX512VNNI__ 1
// NOLINTEND(bugprone-reserved-identifier)
