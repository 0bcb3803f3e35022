#pragma once

#include <array>
#include <cstdint>

// What HMX computes on FP16 tiles, whose layouts are in platform/hmx.h. Products of halves are exact as
// floats and are added in ascending order, so every host and both engines give the same bits.
namespace hexatile::platform::model::hmx {

inline constexpr uint32_t kTileValues = 32 * 32;

struct alignas(64) Accumulator {
  std::array<float, kTileValues> cells;  // row by row
};
using BiasBlock = std::array<uint32_t, 64>;

struct Rounding {
  bool keep_sign = true;
  bool overflow_to_infinity = false;
};

void accumulate(Accumulator& sums, const uint16_t* activations, const uint16_t* weights, uint32_t tiles);
void round_to_tile(const Accumulator& sums, const BiasBlock& bias, Rounding rounding, uint16_t* tile);

}  // namespace hexatile::platform::model::hmx
