// Keys and values as HMX's weight tiles. In a tile of keys a lane is a cell, and holds two of its values. In
// a tile of values a lane is a value, of two cells. Tiles are written in twos, so an odd one is followed by
// junk.
#include "kernels/hmx/attention.h"

namespace hexatile::kernels::hvx {
namespace {

// The compiler keeps loads and stores in order, so loads run this far ahead.
constexpr uint32_t kAhead = 4;

// Multiplies quants by their scales, and notes whether a product could overflow.
template <Type Format>
class Dequantiser {
 public:
  // It multiplies in FP32, which rounds correctly.
  Vector operator()(Vector quants, Vector scales) const {
    return to_hf(qf32_mul_hf(hf_from_int(quants), scales));
  }
  // Adding 1 to the exponent makes a scale that is not finite negative: it is junk, and not too large.
  void note(Vector scales, Vector magnitude_bits) {
    largest_ =
        Q6_Vh_vmax_VhVh(largest_, Q6_Vh_vadd_VhVh(Q6_V_vand_VV(scales, magnitude_bits), splat_half(1 << 10)));
  }
  void report(std::byte* overflow_flag) const {
    flag_overflow(overflow_flag, largest_, half_power_of_two(Format == Type::kQ8_0 ? 10 : 14) - 1);
  }

 private:
  Vector largest_ = Q6_V_vzero();
};

// Two blocks of quants fill a whole number of words. Each half of a word is a scale or gives a vector.
template <Type Format>
[[gnu::noinline]] void dequantise_keys(const std::byte* words, uint32_t blocks, std::byte* tiles,
                                       std::byte* overflow_flag) {
  constexpr uint32_t kHalves = part_bytes(Format) / 2;  // in a block
  Dequantiser<Format> dequantise;
  HEXATILE_NO_PIPELINING
  for (uint32_t block = 0; block < blocks;
       block += 2, words += kHalves * kVectorBytes, tiles += 2 * kHalfTileBytes) {
    const Vector first = raw::load(words);
    const Vector middle = raw::load(words + kHalves / 2 * kVectorBytes);
    const Vector scales[2] = {Q6_Vh_vshuffe_VhVh(first, first), Q6_Vh_vshuffo_VhVh(middle, middle)};
    dequantise.note(Q6_Vh_vshuffe_VhVh(scales[1], scales[0]),
                    Q6_V_vsplat_R(block + 1 < blocks ? 0x7FFF7FFF : 0x7FFF));
    const auto put = [&](uint32_t word, Vector bytes, uint32_t skipped) __attribute__((always_inline)) {
      const Pair wide = Q6_Wh_vsxt_Vb(bytes);
      const Pair pairs = Q6_Wh_vshuffoe_VhVh(Q6_V_hi_W(wide), Q6_V_lo_W(wide));
#pragma GCC unroll 2
      for (uint32_t half = 2 * word; half < 2 * word + 2; ++half) {
        if (half % kHalves == 0) continue;
        raw::store(tiles + (half / kHalves * kTilePairs + skipped + half % kHalves - 1) * kVectorBytes,
                   dequantise(half % 2 == 0 ? Q6_V_lo_W(pairs) : Q6_V_hi_W(pairs), scales[half / kHalves]));
      }
    };
    Vector loaded[kHalves];
    unrolled<kHalves + kAhead>([&](uint32_t ahead) {
      if (ahead < kHalves) loaded[ahead] = raw::load(words + ahead * kVectorBytes);
      if (ahead < kAhead) return;
      const uint32_t word = ahead - kAhead;
      const Vector bytes = loaded[word];
      put(word, Format == Type::kQ8_0 ? bytes : signed_nibbles(bytes), 0);
      if constexpr (Format == Type::kQ4_0)
        put(word, signed_nibbles(Q6_Vuh_vlsr_VuhR(bytes, 4)), kTilePairs / 2);
    });
  }
  dequantise.report(overflow_flag);
}

template <Type Format>
[[gnu::noinline]] void dequantise_values(const CellGroup& group, uint32_t blocks, uint32_t tile_stride) {
  const Predicate lower = first_bytes(kVectorBytes / 2);
  const Vector to_scales = Q6_V_vxor_VV(word_offsets(), Q6_V_vand_QnV(lower, Q6_Vb_vsplat_R(17 * 4)));
  Dequantiser<Format> dequantise;
  for (uint32_t block = 0; block < blocks; block += 2) {
    const Vector magnitude_bits =
        Q6_V_vand_QV(first_bytes(block + 1 < blocks ? 128 : 64), splat_half(0x7FFF));
    // Words 0 and 17 have the two blocks' scales, and their quants follow. Each half of a vector then takes
    // one block.
    const auto convert = [&](Pair words) __attribute__((always_inline)) {
      Vector low = Q6_V_lo_W(words);
      if constexpr (Format == Type::kQ4_0) low = Q6_V_vmux_QVV(lower, low, Q6_V_vror_VR(low, 96));
      const Vector scales = Q6_V_vdelta_VV(low, to_scales);
      dequantise.note(scales, magnitude_bits);
      Vector quants = Q6_V_vmux_QVV(lower, Q6_V_valign_VVR(Q6_V_hi_W(words), low, 4),
                                    Q6_V_valign_VVR(Q6_V_hi_W(words), low, 8));
      if constexpr (Format == Type::kQ4_0) {
        quants = signed_nibbles(Q6_V_vmux_QVV(Q6_Q_vand_VR(word_offsets(), 0x20202020),
                                              Q6_Vuh_vlsr_VuhR(Q6_V_vror_VR(quants, 96), 4), quants));
      }
      const Pair wide = Q6_Wh_vsxt_Vb(quants);
      return Q6_W_vshuff_VVR(dequantise(Q6_V_hi_W(wide), scales), dequantise(Q6_V_lo_W(wide), scales), -4);
    };
    std::byte* tiles = group.tiles + block * tile_stride;
    CellReader<false> read{group.data + group.offset + block * part_bytes(Format), group.stride};
    Pair results[kTilePairs];
    unrolled<kTilePairs + kAhead>([&](uint32_t pair) {
      if (pair < kTilePairs) {
        const Vector even = read();
        results[pair] = convert(Q6_W_vshuff_VVR(read(), even, -2));
      }
      if (pair < kAhead) return;
      raw::store(tiles + (pair - kAhead) * kVectorBytes, Q6_V_lo_W(results[pair - kAhead]));
      raw::store(tiles + tile_stride + (pair - kAhead) * kVectorBytes, Q6_V_hi_W(results[pair - kAhead]));
    });
  }
  dequantise.report(group.overflow_flag);
}

// Calls body(the first cell's bytes, how many vectors, their tiles) for the heads of an F16 cache.
template <class Body>
void for_each_head(const CacheTiles& cache, const CellGroup& group, Body body) {
  const uint32_t together = cache.size % 64 == 0 ? group.heads : 1;
  for (uint32_t head = 0; head < group.heads; head += together) {
    body(group.data + group.offset + head * cache.size * 2, together * cache.head_tiles / 2,
         group.tiles + head * cache.head_tiles * cache.tile_stride);
  }
}

template <bool Aligned>
[[gnu::noinline]] void interleave_values(const std::byte* cell, uint32_t stride, uint32_t vectors,
                                         std::byte* tiles, uint32_t tile_stride) {
  repeat(vectors, [&] {
    CellReader<Aligned> read{cell, stride};
    std::byte* middles[2] = {
        opaque(tiles + kHalfTileBytes / 2),
        opaque(tiles + tile_stride + kHalfTileBytes / 2)};  // an instruction reaches eight vectors either way
    Vector halves[kGroupCells];
    unrolled<kGroupCells + kAhead>([&](uint32_t packet) {
      if (packet < kGroupCells) halves[packet] = read();
      if (const uint32_t even = packet - 3; even < kGroupCells && even % 2 == 0) {
        const Pair both = Q6_W_vshuff_VVR(halves[even + 1], halves[even], -2);
        halves[even] = Q6_V_lo_W(both);
        halves[even + 1] = Q6_V_hi_W(both);
      }
      if (packet >= kAhead)
        raw::store(middles[packet % 2] - kHalfTileBytes / 2 + (packet - kAhead) / 2 * kVectorBytes,
                   halves[packet - kAhead]);
      read.end_packet();
    });
    cell += kVectorBytes;
    tiles += 2 * tile_stride;
  });
}

// Zeroes what a weight of zero would not cancel, and the lanes past the head's size.
[[gnu::noinline]] void clean_values(std::byte* tile, uint32_t values) {
  const Vector limits = Q6_V_vand_QV(first_bytes(4 * values), splat_half(0x7C00));
  Vector vectors[kTilePairs];
#pragma GCC unroll 16
  for (uint32_t i = 0; i < kTilePairs; ++i) vectors[i] = raw::load(tile + i * kVectorBytes);
#pragma GCC unroll 16
  for (uint32_t i = 0; i < kTilePairs; ++i)
    raw::store(tile + i * kVectorBytes,
               Q6_V_vand_QV(Q6_Q_vcmp_gt_VhVh(limits, half_magnitudes(vectors[i])), vectors[i]));
}

}  // namespace

void pack_keys(const CacheTiles& keys, const CellGroup& group) {
  pad_cells(group.data, group.stride, group.count);
  with_format(keys.type, [&]<Type Format>(FormatTag<Format>) {
    if constexpr (Format == Type::kF16) {
      for_each_head(keys, group, [&](const std::byte* cell, uint32_t vectors, std::byte* tiles) {
        transpose_vectors(cell, group.stride, vectors, tiles);
      });
      const uint32_t filled = keys.size / 2 * kVectorBytes;
      const uint32_t head_bytes = keys.head_tiles * kHalfTileBytes;
      for (uint32_t head = 0; head < group.heads && filled != head_bytes; ++head)
        fill_vectors(group.tiles + head * head_bytes + filled, head_bytes - filled);
    } else {
      const uint32_t blocks = group.heads * keys.tiles;
      transpose_vectors(group.data + group.offset, group.stride,
                        ceil_div(blocks * part_bytes(Format), kVectorBytes), group.columns);
      dequantise_keys<Format>(group.columns, blocks, group.tiles, group.overflow_flag);
    }
  });
}

void pack_values(const CacheTiles& values, const CellGroup& group) {
  pad_cells(group.data, group.stride, group.count);
  with_format(values.type, [&]<Type Format>(FormatTag<Format>) {
    if constexpr (Format == Type::kF16) {
      for_each_head(values, group, [&](const std::byte* cell, uint32_t vectors, std::byte* tiles) {
        (are_aligned(cell, group.stride)
             ? interleave_values<true>
             : interleave_values<false>)(cell, group.stride, vectors, tiles, values.tile_stride);
      });
    } else {
      dequantise_values<Format>(group, group.heads * values.tiles, values.tile_stride);
    }
  });
  const uint32_t first = group.masked ? 0 : values.size / kPartValues;
  for (uint32_t head = 0; head < group.heads && first < values.tiles; ++head) {
    for (uint32_t tile = first; tile < values.tiles; ++tile) {
      clean_values(group.tiles + (head * values.head_tiles + tile) * values.tile_stride,
                   min_of(kPartValues, values.size - tile * kPartValues));
    }
  }
}

}  // namespace hexatile::kernels::hvx
