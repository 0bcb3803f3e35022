#pragma once

#include <arm_neon.h>

#include <bit>
#include <type_traits>

#include "kernels/cpu/coding.h"

// The integer layer on Arm with the dot product extension, and i8mm where the compiler's target has it.
// kernels/cpu/isa.h documents the interface.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr Prefetching kPrefetching = {.kib = 24, .streams = 1, .level = 2};
inline constexpr Shape kDecodeShape = {.vectors = 8, .tokens = 1};
inline constexpr Shape kFloatShape = {.vectors = 4, .tokens = 4};
inline constexpr uint32_t kMinLongTokens = 32;

// The float 1.5 * 2^23, whose last bit is 1. On Cortex cores, scvtf takes as long as four multiplications.
inline constexpr int32_t kDotBase = 0x4B400000;

// A broadcast or a copy takes a vector pipe, and a plain load does not. So these are stored as whole vectors,
// and loaded again for each instruction that overwrites them.
template <class T>
using Uniform = std::conditional_t<std::is_integral_v<T>, Ints, Floats>;
inline auto fetch(auto vector) { return vector; }
template <class Vector>
inline Vector fetch_again(const Vector& vector) {
  return *static_cast<const volatile Vector*>(&vector);
}

inline int8x16_t as_signed(Codes codes) { return std::bit_cast<int8x16_t>(codes); }

inline Codes look_up(const int8_t* table, Codes index) {
  return std::bit_cast<Codes>(vqtbl1q_s8(vld1q_s8(table), index));
}

inline Codes join_low_nibbles(Codes low, Codes high) { return vsliq_n_u8(low, high, 4); }
inline Codes join_high_nibbles(Codes low, Codes high) { return vsriq_n_u8(high, low, 4); }

// Without this barrier, the compiler hoists later loads so far that it spills sums.
inline void pin(auto& vector) { __asm__ volatile("" : "+w"(vector)); }

template <uint32_t kCount>
struct ArmUnit {
  static constexpr uint32_t kTokens = kCount;
  static constexpr uint32_t kLoadSteps = 4 / kTokens;
  template <Coding C>
  static constexpr uint32_t kRunSteps = 0;

  static Codes load(const int8_t* from) { return std::bit_cast<Codes>(vld1q_s8(from)); }
};

struct TokenUnit : ArmUnit<1> {
  template <int kLane>
  static Ints dot_lane(Ints run, Codes codes, Codes inputs) {
#ifdef __ARM_FEATURE_MATMUL_INT8
    return vusdotq_laneq_s32(run, codes, as_signed(inputs), kLane);
#else
    return vdotq_laneq_s32(run, as_signed(codes), as_signed(inputs), kLane);
#endif
  }

  // The switch folds away, since steps are unrolled.
  template <Coding C>
  static Ints dot(Ints run, Codes codes, Codes inputs, uint32_t step) {
    switch (step % kLoadSteps) {
      case 0:
        return dot_lane<0>(run, codes, inputs);
      case 1:
        return dot_lane<1>(run, codes, inputs);
      case 2:
        return dot_lane<2>(run, codes, inputs);
      default:
        return dot_lane<3>(run, codes, inputs);
    }
  }
};

#ifdef __ARM_FEATURE_MATMUL_INT8
inline constexpr bool kSignedCodes = false;
inline constexpr Shape kBatchShape = {.vectors = 2, .tokens = 3};
inline constexpr uint32_t kMaxDirectTokens = 12;

// usmmla multiplies two rows by two tokens over eight inputs: twice the work of usdot.
struct BatchUnit : ArmUnit<2> {
  template <Coding C>
  static Ints dot(Ints run, Codes codes, Codes inputs, uint32_t /*step*/) {
    return vusmmlaq_s32(run, codes, as_signed(inputs));
  }
};
#else
inline constexpr bool kSignedCodes = true;
inline constexpr Shape kBatchShape = {.vectors = 4, .tokens = 3};
inline constexpr uint32_t kMaxDirectTokens = 6;
using BatchUnit = TokenUnit;
#endif

}  // namespace hexatile::kernels::HEXATILE_ISA
