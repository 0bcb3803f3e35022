#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/isa.h"
#include "kernels/matmul.h"

// Quantises tokens to 8 bits, in the order in which the kernels read them: [slice][token or pair][tile].
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr bool kHasLongSums = kMinLongTokens != UINT32_MAX;
// Long sums have 8-bit codes. Eight tiles of them stay below 2^22, as a float kDotBase needs.
inline constexpr Coding kLongCoding = {8, kSignedCodes ? 0 : 128, tiles::kTileInputs, false};

// The order in which a slice's tiles are stored and multiplied: those of long sums come first.
struct TileOrder {
  TileOrder(const LongSums& sums, uint32_t slice, uint32_t tile_count)
      : count(tile_count), length(sums.length) {
    const uint32_t all = (1U << count) - 1;
    uint32_t chosen = kHasLongSums && sums.tiles != nullptr ? sums.tiles[slice] & all : 0;
    if (chosen != 0 && std::popcount(chosen) % length == 1)
      chosen &= chosen - 1;  // a tile by itself gains nothing
    long_count = std::popcount(chosen);
    uint32_t place = 0;
    for (uint32_t left : {chosen, all & ~chosen}) {
      for (; left != 0; left &= left - 1) tile_at[place++] = std::countr_zero(left);
    }
  }

  // The places that share a scale with `first`, which is the first of them.
  Interval sum_from(uint32_t first) const {
    return {first, first < long_count ? std::min(first + length, long_count) : first + 1};
  }

  uint32_t count;
  uint32_t length;
  uint32_t long_count;
  std::array<uint8_t, kSliceTiles> tile_at{};
};

// 32 inputs of a token or a pair. A long sum has its scale and start in its first tile.
template <class Unit, Coding C>
struct InputTile {
  int8_t values[tiles::kTileInputs * Unit::kTokens];  // -127 to 127; a pair alternates every 8 inputs
  Uniform<float> scale;
  Uniform<int32_t> start[C.tile_groups()];  // kDotBase - zero point * the sum of a group's values
  // With kDotBase, its float times -scale, exactly. Then with a bias, the sum of each group's scaled values.
  Uniform<float> terms[std::max(1U, (kDotBase != 0 ? 1 : 0) + (C.has_bias ? C.tile_groups() : 0))];

  static constexpr uint32_t sum_term(uint32_t group) { return (kDotBase != 0 ? 1 : 0) + group; }
};

template <class Unit, Coding C>
using InputSlice = InputTile<Unit, C.grouping()>[kSliceTiles];

template <class T>
inline Uniform<T> uniform(T even, T odd) {
  if constexpr (sizeof(Uniform<T>) == sizeof(T)) {
    return even;
  } else {
    return Uniform<T>{even, odd, even, odd};
  }
}

inline constexpr uint32_t kHalfTile = tiles::kTileInputs / 2;
using HalfTileFloats = float __attribute__((vector_size(4 * kHalfTile)));
using HalfTileWords = uint32_t __attribute__((vector_size(4 * kHalfTile)));
using HalfTileBytes = int8_t __attribute__((vector_size(kHalfTile)));

// Magnitudes are compared as integers, so that a NaN is the largest and propagates to the result.
inline float largest_magnitude(const float* slice, const TileOrder& order, Interval places) {
  Ints largest = bits_of(splat(0x1p-118F));  // the floor keeps the inverse finite
  for (uint32_t place = places.begin; place < places.end; ++place) {
    HEXATILE_UNROLL for (uint32_t i = 0; i < tiles::kTileInputs; i += kLanes) {
      const Ints more = bits_of(load(slice + order.tile_at[place] * tiles::kTileInputs + i)) & INT32_MAX;
      largest = largest > more ? largest : more;
    }
  }
  return std::bit_cast<float>(__builtin_reduce_max(largest));
}

// What quantising one token gives beside its values.
struct Quantised {
  float scale = 0;
  int32_t sums[2] = {};  // of each group, or sums[0] of all
};

// Writes one token's values to tiles that are `stride` bytes apart.
template <uint32_t kTokens>
[[gnu::always_inline]] inline Quantised quantise_tiles(const float* slice, const TileOrder& order,
                                                       Interval places, bool by_halves, int8_t* values,
                                                       size_t stride) {
  const float range = largest_magnitude(slice, order, places);
  const float inverse = 127 / range;
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  HalfTileWords sums[2] = {};
  for (uint32_t place = places.begin; place < places.end; ++place, values += stride) {
    HEXATILE_UNROLL for (uint32_t half = 0; half < 2; ++half) {
      HalfTileFloats floats;
      __builtin_memcpy(&floats, slice + order.tile_at[place] * tiles::kTileInputs + half * kHalfTile,
                       sizeof(floats));
      const auto rounded = __builtin_bit_cast(HalfTileWords, floats * inverse + kRounder);
      const HalfTileBytes bytes = __builtin_convertvector(rounded, HalfTileBytes);
      HEXATILE_UNROLL for (uint32_t part = 0; part < kTokens; ++part) {
        __builtin_memcpy(values + (half * kTokens + part) * kHalfTile,
                         reinterpret_cast<const int8_t*>(&bytes) + part * kHalfTile / kTokens,
                         kHalfTile / kTokens);
      }
      sums[half] += rounded;
    }
  }
  // The sums wrap, and 24 bits of them are enough.
  const auto total = [](const HalfTileWords& words) {
    return static_cast<int32_t>(__builtin_reduce_add(words) << 8) >> 8;
  };
  // Two zero bits make the scale's product with 1.5 exact.
  const auto scale = std::bit_cast<float>(std::bit_cast<uint32_t>(range / 127) & ~3U);
  return by_halves ? Quantised{scale, {total(sums[0]), total(sums[1])}}
                   : Quantised{scale, {total(sums[0] + sums[1])}};
}

// `second` is null for a token by itself.
template <class Unit, Coding C>
inline void quantise_slice(const float* first, const float* second, const TileOrder& order,
                           uint32_t zero_point, InputSlice<Unit, C>& out) {
  const auto quantise = [&]<Coding kCoding>(Interval places, uint32_t zero) __attribute__((always_inline)) {
    auto& tile = out[places.begin];
    const auto token = [&](const float* slice, uint32_t offset) __attribute__((always_inline)) {
      return quantise_tiles<Unit::kTokens>(slice, order, places, kCoding.tile_groups() == 2,
                                           tile.values + offset, sizeof(tile));
    };
    const Quantised even = token(first, 0);
    const Quantised odd = Unit::kTokens == 1  ? even
                          : second != nullptr ? token(second, 2 * kStepInputs)
                                              : Quantised{};
    tile.scale = uniform(even.scale, odd.scale);
    if constexpr (kDotBase != 0) tile.terms[0] = tile.scale * -std::bit_cast<float>(kDotBase);
    HEXATILE_UNROLL for (uint32_t group = 0; group < kCoding.tile_groups(); ++group) {
      const int32_t a = even.sums[group];
      const int32_t b = odd.sums[group];
      tile.start[group] = kDotBase - uniform(a, b) * static_cast<int32_t>(zero);
      if constexpr (kCoding.has_bias)
        tile.terms[tile.sum_term(group)] = uniform(static_cast<float>(a), static_cast<float>(b)) * tile.scale;
    }
  };
  if (Unit::kTokens == 2 && second == nullptr) __builtin_memset(out, 0, sizeof(out));
  uint32_t place = 0;
  for (; kHasLongSums && place < order.long_count; place = order.sum_from(place).end)
    quantise.template operator()<kLongCoding>(order.sum_from(place), kLongCoding.zero_point);
  for (; place < order.count; ++place) quantise.template operator()<C>({place, place + 1}, zero_point);
}

template <class Unit, Coding C>
[[gnu::noinline]] void quantise_tokens(const TokenBatch& batch, Interval tokens, uint32_t zero_point) {
  static_assert(sizeof(InputSlice<Unit, C>) <= Unit::kTokens * tiles::kSliceInputs * sizeof(float),
                "see batch_stride()");
  const size_t units = ceil_div(batch.tokens, Unit::kTokens);
  for (size_t token = tokens.begin; token < tokens.end; token += Unit::kTokens) {
    auto* out = reinterpret_cast<InputSlice<Unit, C>*>(batch.prepared) + token / Unit::kTokens;
    const bool is_pair = Unit::kTokens == 2 && token + 1 < batch.tokens;
    for (uint32_t input = 0; input < batch.inputs; input += tiles::kSliceInputs, out += units) {
      const TileOrder order(batch.long_sums, input / tiles::kSliceInputs,
                            std::min(kSliceTiles, (batch.inputs - input) / tiles::kTileInputs));
      quantise_slice<Unit, C>(batch.values[token] + input,
                              is_pair ? batch.values[token + 1] + input : nullptr, order, zero_point, *out);
    }
  }
}

template <Coding C>
void quantise_batch(const TokenBatch& batch, Interval tokens) {
  (batch.tokens == 1 ? quantise_tokens<TokenUnit, C.grouping()>
                     : quantise_tokens<BatchUnit, C.grouping()>)(batch, tokens, C.zero_point);
}

}  // namespace hexatile::kernels::HEXATILE_ISA
