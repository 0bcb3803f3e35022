#pragma once

#include <arm_neon.h>

#include <algorithm>
#include <bit>

#include "kernels/cpu/coding.h"

// The integer layer on Arm with the dot product extension, and i8mm where the compiler's target has it.
// kernels/cpu/isa.h documents the interface.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr bool kSignedCodes = true;
inline constexpr bool kSignedDot = true;
inline constexpr Prefetching kPrefetching = {.kib = 54, .streams = 3};
inline constexpr Shape kPrefillShape = {.vectors = 4, .tokens = 4};
inline constexpr Shape kFloatShape = {.vectors = 4, .tokens = 4};

inline int8x16_t raw(Codes codes) { return std::bit_cast<int8x16_t>(codes); }

inline Codes look_up(const int8_t* table, Codes index) {
  return std::bit_cast<Codes>(vqtbl1q_s8(vld1q_s8(table), std::bit_cast<uint8x16_t>(index)));
}

// Without this barrier, the compiler hoists later loads so far that it spills sums.
inline void pin(auto& vector) { __asm__ volatile("" : "+w"(vector)); }

template <Coding C>
inline constexpr uint32_t kRunSteps = C.steps();

inline constexpr uint32_t kLoadSteps = 4;
inline Codes load_inputs(const int8_t* from) {
  auto inputs = std::bit_cast<Codes>(vld1q_s8(from));
  pin(inputs);
  return inputs;
}

// The switch folds away, since steps are unrolled.
template <Coding C>
inline Ints dot_step(Ints run, Codes codes, Codes inputs, uint32_t step) {
  const int8x16_t values = raw(inputs);
  switch (step % 4) {
    case 0:
      return vdotq_laneq_s32(run, raw(codes), values, 0);
    case 1:
      return vdotq_laneq_s32(run, raw(codes), values, 1);
    case 2:
      return vdotq_laneq_s32(run, raw(codes), values, 2);
    default:
      return vdotq_laneq_s32(run, raw(codes), values, 3);
  }
}

inline Ints finish_run(Ints run) { return run; }

#ifdef __ARM_FEATURE_MATMUL_INT8
// smmla multiplies two tokens by two rows over eight inputs: twice the work of sdot.
#define HEXATILE_PAIRED_STEPS

// Turns two steps of four rows into rows 0 and 1, and rows 2 and 3, with eight inputs each.
inline void pair_steps(Codes& first, Codes& second) {
  const auto a = std::bit_cast<int32x4_t>(first);
  const auto b = std::bit_cast<int32x4_t>(second);
  first = std::bit_cast<Codes>(vzip1q_s32(a, b));
  second = std::bit_cast<Codes>(vzip2q_s32(a, b));
}

inline int64x2_t halves(auto vector) { return std::bit_cast<int64x2_t>(vector); }

// As dot_group, on codes that went through pair_steps. An odd last token is paired with itself.
template <Coding C, Shape S>
[[gnu::always_inline]] inline void dot_paired_group(const auto& codes, const int8_t* inputs, size_t stride,
                                                    Ints (&dots)[S.tokens][S.vectors]) {
  constexpr uint32_t kPairs = (S.tokens + 1) / 2;
  Ints blocks[kPairs][S.vectors][2] = {};
  Codes loaded[S.tokens];
  HEXATILE_UNROLL for (uint32_t step = 0; step < C.steps(); step += 2) {
    HEXATILE_UNROLL for (uint32_t token = 0; token < S.tokens; ++token) {
      if (step % kLoadSteps == 0)
        loaded[token] = load_inputs(inputs + token * stride + size_t{step} * kStepInputs);
    }
    int8x16_t values[kPairs];
    HEXATILE_UNROLL for (uint32_t pair = 0; pair < kPairs; ++pair) {
      const int64x2_t a = halves(loaded[2 * pair]);
      const int64x2_t b = halves(loaded[std::min(2 * pair + 1, S.tokens - 1)]);
      values[pair] = std::bit_cast<int8x16_t>(step % kLoadSteps == 0 ? vzip1q_s64(a, b) : vzip2q_s64(a, b));
    }
    HEXATILE_UNROLL for (uint32_t vector = 0; vector < S.vectors; ++vector) {
      const Codes weights[2] = {codes(step, vector), codes(step + 1, vector)};
      HEXATILE_UNROLL for (uint32_t index = 0; index < 2 * kPairs; ++index) {
        Ints& block = blocks[index / 2][vector][index % 2];
        block = vmmlaq_s32(block, values[index / 2], raw(weights[index % 2]));
        pin(block);
      }
    }
  }
  HEXATILE_UNROLL for (uint32_t token = 0; token < S.tokens; ++token) {
    HEXATILE_UNROLL for (uint32_t vector = 0; vector < S.vectors; ++vector) {
      const int64x2_t a = halves(blocks[token / 2][vector][0]);
      const int64x2_t b = halves(blocks[token / 2][vector][1]);
      dots[token][vector] = std::bit_cast<Ints>(token % 2 == 0 ? vzip1q_s64(a, b) : vzip2q_s64(a, b));
    }
  }
}
#endif

}  // namespace hexatile::kernels::HEXATILE_ISA
