#pragma once

#include <algorithm>

#include "kernels/hmx/scaling.h"
#include "platform/hmx.h"

// What the FP16 and integer kernels share in turning tokens into tiles.
namespace hexatile::kernels::hvx {

// Vector `index` of a row, with zeros past its end unless it is known to be whole.
template <bool kWhole>
Vector load_vector_of(const std::byte* row, uint32_t bytes, uint32_t index) {
  const uint32_t first = index * kVectorBytes;
  if (kWhole || first + kVectorBytes <= bytes) return load_unaligned(row + first);
  if (first >= bytes) return Q6_V_vzero();
  return Q6_V_vand_QV(first_bytes(bytes - first), raw::load_bytes(row + first, bytes - first));
}

// Calls body(whole, index) for steps of kStep vectors that cover `bytes`. `whole` is std::true_type but for
// the last.
template <uint32_t kStep, class Body>
[[gnu::always_inline]] inline void for_each_step(uint32_t bytes, Body body) {
  const uint32_t whole = bytes / (kStep * kVectorBytes) * kStep;
#pragma clang loop unroll(disable) pipeline(disable)
  for (uint32_t index = 0; index < whole; index += kStep) [[clang::always_inline]]
    body(std::true_type{}, index);
  if (whole * kVectorBytes < bytes) [[clang::always_inline]]
    body(std::false_type{}, whole);
}

// Each token's largest magnitude as a float, in every lane. NaN counts as the largest.
template <Type kType>
std::array<Vector, 2> token_bounds(const TokenPair& pair) {
  const uint32_t bytes = row_bytes(kType, pair.inputs);
  std::array<Vector, 2> largest = {Q6_V_vzero(), Q6_V_vzero()};
  for_each_step<4>(bytes, [&](auto whole, uint32_t index) {
#pragma unroll
    for (uint32_t i = 0; i < 8; ++i) {
      const Vector values = load_vector_of<whole>(pair.rows[i % 2], bytes, index + i / 2);
      largest[i % 2] =
          (kType == Type::kF32 ? larger_float_magnitude : larger_half_magnitude)(largest[i % 2], values);
    }
  });
#pragma unroll
  for (Vector& each : largest) {
    if (kType == Type::kBF16) each = Q6_Vw_vmax_VwVw(each, Q6_Vw_vasl_VwR(each, 16));
#pragma unroll
    for (int32_t distance = 64; distance >= 4; distance /= 2)
      each = Q6_Vw_vmax_VwVw(each, Q6_V_vror_VR(each, distance));
  }
  return largest;
}

// Stores convert(first token's floats, second token's floats) in each tile.
template <Type kType, class Convert>
[[gnu::always_inline]] inline void convert_tokens(const TokenPair& pair, Convert convert) {
  constexpr uint32_t kTiles = 4;
  constexpr uint32_t kTilesInVector = kType == Type::kF32 ? 1 : 2;
  const uint32_t bytes = row_bytes(kType, pair.inputs);
  const uint32_t tiles = ceil_div(pair.inputs, kLanes);
  const auto [first, second] = pair.rows;
  std::byte* out = pair.tiles;
  for_each_step<kTiles / kTilesInVector>(bytes, [&](auto whole, uint32_t index) {
    std::array<Vector, kTiles> converted;
#pragma unroll
    for (uint32_t i = 0; i < kTiles; i += kTilesInVector) {
      const Vector a = load_vector_of<whole>(first, bytes, index + i / kTilesInVector);
      const Vector b = load_vector_of<whole>(second, bytes, index + i / kTilesInVector);
      if constexpr (kType == Type::kF32) {
        converted[i] = convert(a, b);
      } else {
        const Pair both = Q6_W_vshuff_VVR(b, a, -2);
        const auto widened = [&](Vector two) {
          return convert(Q6_Vh_vshuffe_VhVh(two, Q6_V_vzero()), Q6_Vh_vshuffo_VhVh(two, Q6_V_vzero()));
        };
        converted[i] = widened(Q6_V_lo_W(both));
        converted[i + 1] = widened(Q6_V_hi_W(both));
      }
    }
#pragma unroll
    for (uint32_t i = 0; i < kTiles; ++i, out += hmx::kTileBytes) {
      if (whole || index * kTilesInVector + i < tiles) raw::store(out, converted[i]);
    }
  });
}

// Converts the results of each pair of tokens to sums. load(vector of their first tile, half, their factors)
// gives both tokens' values for 32 rows, as qfloats or floats, which are then multiplied by the factors of
// the rows and the token.
template <uint32_t kResultTiles, bool kAccumulate, class Load>
[[gnu::always_inline]] inline void read_out_pairs(const Readout& readout, Load load) {
  constexpr uint32_t kHalfBytes = kResultTiles * hmx::kTileBytes;
  const std::array rows = {raw::load(readout.row_factors), raw::load(readout.row_factors + kVectorBytes)};
  const std::byte* tokens = readout.token_factors;
  const std::byte* tiles = readout.tiles;
  Sums sums = readout.sums;
  const Interval pairs = readout.pairs;
  const auto convert = [&]<uint32_t kPairs>(uint32_t pair) {
    const std::byte* at =
        tiles + pair / kTokenPairsInTile * 2 * kHalfBytes + pair % kTokenPairsInTile * kVectorBytes;
    std::array<Vector, 4 * kPairs> results;
#pragma unroll
    for (uint32_t i = 0; i < 2 * kPairs; ++i) {
      const uint32_t half = i % 2;
      const auto values =
          load(at + half * kHalfBytes + i / 2 * kVectorBytes, half, tokens + i / 2 * 2 * kVectorBytes);
#pragma unroll
      for (uint32_t own = 0; own < 2; ++own) {
        const uint32_t token = i / 2 * 2 + own;
        const Vector token_factor = raw::load(tokens + token * kVectorBytes);
        Qf32 sum;
        if constexpr (kResultTiles == 1) {
          sum = qf32_mul(values[own], qf32_mul(rows[half], token_factor));
        } else {
          // The token's factor is added to the exponent. An overflow gives NaN.
          sum = qf32_mul(values[own],
                         Q6_Vw_vmax_VwVw(Q6_Vw_vadd_VwVw_sat(rows[half], token_factor), Q6_V_vzero()));
        }
        if (kAccumulate) sum = qf32_add(sum, raw::load(sums[token] + half * kLanes));
        results[2 * token + half] = to_sf(sum);
      }
    }
#pragma unroll
    for (uint32_t i = 0; i < results.size(); ++i) raw::store(sums[i / 2] + i % 2 * kLanes, results[i]);
    tokens += 2 * kPairs * kVectorBytes;
    sums.first = sums[2 * kPairs];
  };
  // Two pairs at once hide the latencies. From an even pair on, they lie in one tile.
  uint32_t pair = pairs.begin;
  if (pair % 2 != 0) [[clang::always_inline]]
    convert.template operator()<1>(pair++);
#pragma clang loop unroll(disable) pipeline(disable)
  for (; pair + 2 <= pairs.end; pair += 2) [[clang::always_inline]]
    convert.template operator()<2>(pair);
  if (pair < pairs.end) [[clang::always_inline]]
    convert.template operator()<1>(pair);
}

template <uint32_t kResultTiles, class Load>
[[gnu::always_inline]] inline void read_out_with(const Readout& readout, Load load) {
  readout.accumulate ? read_out_pairs<kResultTiles, true>(readout, load)
                     : read_out_pairs<kResultTiles, false>(readout, load);
}

}  // namespace hexatile::kernels::hvx
