#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/coding.h"
#include "kernels/generic/math.h"
#include "tiles/tiles.h"

namespace hexatile::kernels::HEXATILE_ISA {

// 32 prepared activations. Every quantised format takes the same blocks.
struct InputBlock {
  int8_t values[tiles::kTileInputs];  // -127 to 127
  float scale;
  // The sums of the dequantised values, times offset_factor(): of all 32, and of each 16.
  float offset;
  float half_offsets[2];
};
static_assert(sizeof(InputBlock) == 48, "prepared_bytes() allows a byte and a half for each input");

// The negated zero point that is most common for each group size. Formats that have it add the offset
// unscaled.
constexpr float offset_factor(uint32_t group) { return group == 32 ? -8 : -32; }

inline void quantise_block(const float* values, InputBlock& block) {
  constexpr uint32_t kVectors = tiles::kTileInputs / kLanes;
  // Magnitudes are compared as integers, so that a NaN is the largest and propagates to the result.
  Ints largest{};
  const auto include = [&](Floats more) { largest = largest > bits_of(more) ? largest : bits_of(more); };
  HEXATILE_UNROLL for (uint32_t i = 0; i < kVectors; ++i) include(abs(load(values + i * kLanes)));
  HEXATILE_UNROLL for (uint32_t distance = kLanes / 2; distance != 0; distance /= 2) {
    include(swap_lanes(from_bits(largest), distance));
  }
  // The floor keeps the inverse finite.
  const Floats range = max(splat(0x1p-120F), from_bits(largest));
  const Floats inverse = splat(127) / range;

  Ints sums[2] = {};
  HEXATILE_UNROLL for (uint32_t i = 0; i < kVectors; ++i) {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    const Floats magic = splat(0x1.8p23F);
    const Ints rounded = bits_of(mul_add(load(values + i * kLanes), inverse, magic)) & splat_int(0xFFFFFF);
    store_bytes(block.values + i * kLanes, rounded);
    sums[2 * i / kVectors] += rounded - splat_int(0x400000);
  }
  const float low = first_lane(sum_lanes(to_floats(sums[0])));
  const float high = first_lane(sum_lanes(to_floats(sums[1])));
  block.scale = first_lane(range) * (1.0F / 127);
  block.offset = (low + high) * offset_factor(32) * block.scale;
  block.half_offsets[0] = low * offset_factor(16) * block.scale;
  block.half_offsets[1] = high * offset_factor(16) * block.scale;
}

inline void quantise(const float* values, uint32_t inputs, std::byte* prepared) {
  auto* blocks = reinterpret_cast<InputBlock*>(prepared);
  for (uint32_t block = 0; block < inputs / tiles::kTileInputs; ++block) {
    quantise_block(values + block * tiles::kTileInputs, blocks[block]);
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA
