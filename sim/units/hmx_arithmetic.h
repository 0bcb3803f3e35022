#pragma once

#include <array>
#include <cstdint>

// What HMX computes on FP16 tiles, whose layouts are in platform/hmx.h. Products of halves are exact as
// floats and are added in ascending order, so every host and both engines give the same bits.
namespace hexatile::sim::units::hmx {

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

// Integer tiles have 64 rows of unsigned bytes, and 32 columns. The index of a byte is
//   activations and outputs: 128 * (m / 4) + 4 * k + m % 4, or channel-major (`:cm`) 32 * m + k
//   weights: 128 * (k / 4) + 4 * n + k % 4
struct alignas(64) IntegerAccumulator {
  std::array<int32_t, 2 * kTileValues> cells;  // row by row
};
using IntegerTile = std::array<uint8_t, 2 * kTileValues>;  // row by row

void accumulate(IntegerAccumulator& sums, const uint8_t* activations, bool is_channel_major,
                const int8_t* weights, uint32_t weight_stride, uint32_t tiles);
// floor((sum + a column's high word) * the half in its low word / 512), saturated or wrapped to a byte.
IntegerTile to_bytes(const IntegerAccumulator& sums, const BiasBlock& bias, bool wraps);
void store_bytes(const IntegerTile& bytes, bool is_channel_major, uint8_t* tile);

}  // namespace hexatile::sim::units::hmx
