#pragma once

#include <array>

#include "kernels/hvx/simd.h"
#include "tiles/tiles.h"

// 256 floats in registers, for quantising several blocks at once.
namespace hexatile::kernels::hvx {

using tiles::kSliceInputs;

inline constexpr uint32_t kSliceVectors = kSliceInputs / kLanes;
using Slice = std::array<Floats, kSliceVectors>;

inline Ints magnitude_bits(Floats value) { return bits_of(value) & splat_int(INT32_MAX); }
inline Ints swapped(Ints value, uint32_t distance) { return bits_of(swap_lanes(from_bits(value), distance)); }

// The largest of each aligned run of `lanes` lanes, in all of them.
inline Ints max_of_runs(Ints value, uint32_t lanes) {
  for (uint32_t distance = 1; distance < lanes; distance *= 2) value = max(value, swapped(value, distance));
  return value;
}

// Lane l of vector i gets input 8 * l + i, so that a reduction over one block crosses only a few lanes.
[[gnu::always_inline]] inline Slice load_deinterleaved(const float* values, uint32_t inputs) {
  Slice slice;
  if (inputs >= kSliceInputs) {
#pragma GCC unroll 8
    for (uint32_t i = 0; i < kSliceVectors; ++i) slice[i] = load(values + i * kLanes);
  } else {
#pragma GCC unroll 8
    for (uint32_t i = 0; i < kSliceVectors; ++i)
      slice[i] = i * kLanes < inputs ? load(values + i * kLanes) : splat(0);
  }
#pragma GCC unroll 3
  for (uint32_t round = 0; round < 3; ++round) {
    Slice dealt;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < kSliceVectors / 2; ++i) {
      const Pair pair = Q6_W_vdeal_VVR(slice[2 * i + 1].vector, slice[2 * i].vector, -4);
      dealt[i] = {Q6_V_lo_W(pair)};
      dealt[i + kSliceVectors / 2] = {Q6_V_hi_W(pair)};
    }
    slice = dealt;
  }
  return slice;
}

}  // namespace hexatile::kernels::hvx
