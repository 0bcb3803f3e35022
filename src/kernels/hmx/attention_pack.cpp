// Queries, keys and values as FP16 tiles.
#include "kernels/hmx/attention.h"

namespace hexatile::kernels::hvx {
namespace {

using Packing = AttentionTileKernels::Packing;

// It multiplies in FP32, which rounds correctly.
Vector dequantise(Vector quants, Vector scales) { return to_hf(qf32_mul_hf(hf_from_int(quants), scales)); }

template <Type Format>
Vector checked_scales(const Packing& packing, uint32_t offset) {
  const Vector scales = scales_at(packing.columns, offset);
  flag_overflow(packing.overflow_flag, half_magnitudes(scales),
                half_power_of_two(Format == Type::kQ8_0 ? 9 : 13) - 1);
  return scales;
}

template <Type Format>
void pack_key_head(const Packing& packing, uint32_t offset, std::byte* out) {
  if constexpr (Format == Type::kF16) {
    const std::byte* words = packing.columns + offset / 4 * kVectorBytes;
    const uint32_t bytes = packing.size / 2 * kVectorBytes;
    for (uint32_t i = 0; i < bytes; i += kVectorBytes) raw::store(out + i, raw::load(words + i));
    for (uint32_t i = bytes; i % kHalfTileBytes != 0; i += kVectorBytes) raw::store(out + i, Q6_V_vzero());
  } else {
    for (uint32_t part = 0; part < packing.size / kPartValues; ++part, offset += part_bytes(Format)) {
      const Vector scale = checked_scales<Format>(packing, offset);
      const Vector scales = Q6_Vh_vshuffe_VhVh(scale, scale);
      const KeyPairs<Format> keys(packing.columns, offset);
      Pair quants[8];
#pragma GCC unroll 8
      for (uint32_t i = 0; i < 8; ++i) quants[i] = keys(i);
#pragma GCC unroll 8
      for (const Pair& pairs : quants) {
        raw::store(out, dequantise(Q6_V_lo_W(pairs), scales));
        raw::store(out + kVectorBytes, dequantise(Q6_V_hi_W(pairs), scales));
        out += 2 * kVectorBytes;
      }
    }
  }
}

template <Type Format>
void pack_value_part(const CacheBlock& block, const Packing& packing, uint32_t offset, uint32_t values,
                     std::byte* out) {
  Vector scales = Q6_V_vzero();
  if constexpr (Format != Type::kF16) scales = Q6_Vh_vdeal_Vh(checked_scales<Format>(packing, offset));
  const Predicate wanted = first_bytes(4 * values);
  const uint32_t stride = block.stride;
  const std::byte* cell = block.data + offset;
  const std::byte* last = cell + (block.count - 1) * stride;
  WordBroadcast broadcast;
  for (uint32_t pair = 0; pair < kRowPairs; pair += 4) {
    Vector vectors[4];
#pragma GCC unroll 4
    for (Vector& vector : vectors) {
      const std::byte* second = cell == last ? cell : cell + stride;
      vector = value_pairs<Format>(cell, second);
      cell = second == last ? second : second + stride;
      vector = Format == Type::kF16 ? Q6_V_vand_QV(wanted, vector) : dequantise(vector, broadcast(scales));
      broadcast.next();
    }
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i) raw::store(out + (pair + i) * kVectorBytes, vectors[i]);
  }
}

}  // namespace

void pack_keys(const CacheBlock& block, const Packing& packing) {
  transpose_cells(block, 0, packing.columns);
  std::byte* out = packing.chunk.keys + packing.group * packing.chunk.key_tiles * kHalfTileBytes;
  with_format(block.type, [&]<Type Format>(FormatTag<Format>) {
    for (uint32_t head = 0; head < packing.heads; ++head) {
      pack_key_head<Format>(packing, head * block.head_stride, out + head * packing.head_bytes);
    }
  });
}

void pack_values(const CacheBlock& block, const Packing& packing) {
  if (block.type != Type::kF16) transpose_cells(block, 0, packing.columns);
  with_format(block.type, [&]<Type Format>(FormatTag<Format>) {
    for (uint32_t head = 0; head < packing.heads; ++head) {
      for (uint32_t part = 0; part < packing.chunk.value_tiles; ++part) {
        const uint32_t left = packing.size - part * kPartValues;
        pack_value_part<Format>(block, packing, head * block.head_stride + part * part_bytes(Format),
                                min_of(kPartValues, left),
                                packing.chunk.values + head * packing.head_bytes +
                                    (part * 2 * packing.chunk.blocks + packing.group) * kHalfTileBytes);
      }
    }
  });
}

void pack_queries(const QueryTile& rows, std::byte* tiles, std::byte* overflow_flag) {
  const HeadShape& shape = rows.shape;
  // With a soft cap, the division by the cap is left for later: it would make the products too small for
  // FP16.
  const Vector scale = splat(shape.query_scale * (shape.cap != 0 ? shape.cap : 1) * (1 << kQueryBits)).vector;
  const QueryRow* row = rows.row;
  Vector largest = Q6_V_vzero();
  for (uint32_t i = 0; i < shape.key_size; i += kLanes, tiles += kHalfTileBytes) {
    const uint32_t bytes = 4 * min_of(kLanes, shape.key_size - i);
    const Predicate wanted = first_bytes(bytes);
    for (uint32_t pair = 0; pair < kRowPairs; pair += 4) {
      Vector values[8];
#pragma GCC unroll 8
      for (uint32_t j = 0; j < 8; ++j) values[j] = raw::load_bytes(row[2 * pair + j].query + i, bytes);
#pragma GCC unroll 4
      for (uint32_t j = 0; j < 4; ++j) {
        const Vector halves = Q6_V_vand_QV(
            wanted, to_hf(Qf32Pair{qf32_mul(values[2 * j], scale), qf32_mul(values[2 * j + 1], scale)}));
        largest = Q6_Vh_vmax_VhVh(largest, half_magnitudes(halves));
        raw::store(tiles + (pair + j) * kVectorBytes, halves);
      }
    }
  }
  flag_overflow(overflow_flag, largest);
  clear_outputs(rows, kScoreRows);
}

}  // namespace hexatile::kernels::hvx
