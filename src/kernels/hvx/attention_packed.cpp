// Attention for few rows on HVX. Keys are transposed so that a lane is a cell, and values interleaved so that
// a lane is an output. Queries and weights come from scalar registers, as pairs of 16-bit numbers scaled by a
// power of two: halves against F16, integers against quants. So no sum crosses lanes, and nothing overflows.
#include "kernels/hvx/attention_cache.h"

namespace hexatile::kernels::hvx {
namespace {

using Word [[gnu::may_alias]] = int32_t;

// Running dot products of a few rows.
template <Type Format, uint32_t Rows>
class Dots {
 public:
  Dots() {
    for (Vector& sum : sums_) sum = Q6_V_vzero();
  }
  [[gnu::always_inline]] void add(Vector pairs, const Word* scalars, uint32_t row_step) {
#pragma GCC unroll 4
    for (uint32_t row = 0; row < Rows; ++row) {
      sums_[row] = Q6_Vw_vdmpyacc_VwVhRh_sat(sums_[row], pairs, scalars[row * row_step]);
    }
  }
  Floats operator[](uint32_t row) const { return to_floats({sums_[row]}); }

 private:
  Vector sums_[Rows];
};

template <uint32_t Rows>
class Dots<Type::kF16, Rows> {
 public:
  Dots() {
    for (Qf32& sum : sums_) sum = qf32_add(Q6_V_vzero(), Q6_V_vzero());
  }
  [[gnu::always_inline]] void add(Vector pairs, const Word* scalars, uint32_t row_step) {
#pragma GCC unroll 4
    for (uint32_t row = 0; row < Rows; ++row) {
      const Qf32Pair products = qf32_mul_hf(pairs, Q6_V_vsplat_R(scalars[row * row_step]));
      sums_[row] = qf32_add(sums_[row], qf32_add(products.even, products.odd));
    }
  }
  Floats operator[](uint32_t row) const { return {to_sf(sums_[row])}; }

 private:
  Qf32 sums_[Rows];
};

// Calls body(first row, count as a type) for groups of 4, 2 and 1.
template <class Body>
void in_row_groups(const QueryTile& tile, uint32_t head, Body body) {
  static_assert(kRowsAtOnce == 4);
  uint32_t row = head * tile.head_rows;
  const uint32_t end = row + tile.head_rows;
  for (; row + 4 <= end; row += 4) body(row, std::integral_constant<uint32_t, 4>{});
  if ((tile.head_rows & 2) != 0) body(row, std::integral_constant<uint32_t, 2>{});
  if ((tile.head_rows & 1) != 0) body(end - 1, std::integral_constant<uint32_t, 1>{});
}

// Writes number(i) for i = 0, 32, ... below `count` as 16-bit numbers, the largest of 15 bits, and returns
// what a 1 is worth.
template <class Number>
Floats narrow(bool to_halves, uint32_t count, void* out, Number number) {
  Ints largest = splat_int(32 << 23);
  for (uint32_t i = 0; i < count; i += kLanes) largest = max(largest, bits_of(abs(number(i))));
  const Ints unit = (bits_of(max_lanes(from_bits(largest))) & splat_int(0x7F800000)) - splat_int(14 << 23);
  // Integers are rounded from 16 bits more.
  const Vector scale = (splat_int(254 << 23) - unit + splat_int(to_halves ? 0 : 16 << 23)).vector;
  for (uint32_t i = 0; i < count; i += 2 * kLanes) {
    const Vector low = number(i).vector;
    const Vector high = number(i + kLanes < count ? i + kLanes : i).vector;
    const Vector pairs = to_halves ? to_hf(Qf32Pair{qf32_mul(low, scale), qf32_mul(high, scale)})
                                   : Q6_Vh_vround_VwVw_sat(int_from_sf(to_sf(qf32_mul(high, scale))),
                                                           int_from_sf(to_sf(qf32_mul(low, scale))));
    raw::store(static_cast<uint16_t*>(out) + i, Q6_Vh_vdeal_Vh(pairs));
  }
  return from_bits(unit);
}

// A row of tile.queries has the numbers in its first half, then what a 1 is worth as a float.
void prepare(const QueryTile& tile) {
  const uint32_t size = tile.shape.key_size;
  for (uint32_t row = 0; row < tile.rows(); ++row) {
    float* out = tile.queries + row * padded_size(size);
    const Floats unit = narrow(tile.key_type == Type::kF16, size, out, [&](uint32_t i) {
      return load_first(tile.row[row].query + i, up_to(kLanes, size - i));
    });
    store_first(out + padded_size(size) / 2, unit * splat(tile.shape.query_scale), 1);
  }
  clear_outputs(tile, tile.rows());
}

// The scores of Rows rows for 32 transposed cells, whose head starts at byte `offset`.
template <Type Format, uint32_t Rows>
[[gnu::noinline]] void attention_keys(const std::byte* columns, uint32_t offset, uint32_t size, const float* queries,
                                      float* scores, uint32_t score_step) {
  const uint32_t step = padded_size(size);
  const auto* words = reinterpret_cast<const Word*>(queries);
  Floats sums[Rows];
  const auto add_four = [&](Dots<Format, Rows>& dots, Pair pairs) __attribute__((always_inline)) {
    dots.add(Q6_V_lo_W(pairs), words++, step);
    dots.add(Q6_V_hi_W(pairs), words++, step);
  };
  if constexpr (Format == Type::kF16) {
    const KeyPairs<Format> keys(columns, offset);
    Dots<Format, Rows> dots;
    HEXATILE_KEEPS_QFLOAT
    for (uint32_t i = 0; i < size / 8; ++i) {
      add_four(dots, keys(2 * i));
      add_four(dots, keys(2 * i + 1));
    }
    for (uint32_t row = 0; row < Rows; ++row) sums[row] = dots[row];
  } else {
    for (Floats& sum : sums) sum = splat(0);
    for (uint32_t part = 0; part < size / kPartValues; ++part, offset += part_bytes(Format)) {
      const KeyPairs<Format> keys(columns, offset);
      const Floats scales = widen_halves({scales_at(columns, offset)});
      Dots<Format, Rows> dots;
#pragma GCC unroll 8
      for (uint32_t i = 0; i < kPartValues / 4; ++i) add_four(dots, keys(i));
      for (uint32_t row = 0; row < Rows; ++row) sums[row] = mul_add(dots[row], scales, sums[row]);
    }
  }
  for (uint32_t row = 0; row < Rows; ++row) {
    raw::store(scores + row * score_step, (sums[row] * splat(queries[row * step + step / 2])).vector);
  }
}

void weigh(const QueryTile& tile, const CacheBlock& keys) {
  auto* columns = reinterpret_cast<std::byte*>(tile.decoded);
  const uint32_t size = tile.shape.key_size;
  with_format(keys.type, [&]<Type Format>(FormatTag<Format>) {
    for (uint32_t first = 0; first < keys.count; first += kDecodedCells) {
      transpose_cells(keys, first, columns);
      for (uint32_t head = 0; head < tile.heads; ++head) {
        in_row_groups(tile, head, [&](uint32_t row, auto rows) {
          attention_keys<Format, rows>(columns, head * keys.head_stride, size, tile.queries + row * padded_size(size),
                                       tile.scores + row * tile.block_cells + first, tile.block_cells);
        });
      }
    }
  });
  soften_rows(tile, keys);
}

// Adds one part of a block's values to the outputs of Rows rows, whose weights are in tile.weights.
template <Type Format, uint32_t Rows>
[[gnu::noinline]] void attention_values(const QueryTile& tile, const CacheBlock& block, const std::byte* cell,
                                        const Floats* units, const float* factors, float* outputs) {
  const auto* words = reinterpret_cast<const Word*>(tile.weights);
  const uint32_t step = tile.block_cells / 2;
  const uint32_t stride = block.stride;
  Dots<Format, Rows> dots;
  if constexpr (Format == Type::kF16) {
    HEXATILE_KEEPS_QFLOAT
    for (uint32_t i = 0; i < block.count / 8; ++i) {
#pragma GCC unroll 4
      for (uint32_t j = 0; j < 4; ++j, cell += 2 * stride) dots.add(value_pairs<Format>(cell, cell + stride), words++, step);
    }
  } else {
    for (uint32_t i = 0; i < block.count / 8 * 4; ++i, cell += 2 * stride) {
      dots.add(value_pairs<Format>(cell, cell + stride), words++, step);
    }
  }
  // An odd last cell pairs with itself, at a weight of zero.
  HEXATILE_KEEPS_QFLOAT
  for (auto left = static_cast<int32_t>(block.count % 8); left > 0; left -= 2, cell += 2 * stride) {
    dots.add(value_pairs<Format>(cell, left == 1 ? cell : cell + stride), words++, step);
  }
  const uint32_t size = padded_size(tile.shape.value_size);
  for (uint32_t row = 0; row < Rows; ++row, outputs += size) {
    raw::store(outputs, mul_add({raw::load(outputs)}, splat(factors[row]), dots[row] * units[row]).vector);
  }
}

// Each part's scales as floats, [head][part][block_cells].
const float* gather_scales(const QueryTile& tile, const CacheBlock& block) {
  auto* columns = reinterpret_cast<std::byte*>(tile.decoded);
  auto* scales = reinterpret_cast<float*>(columns + transposed_bytes(block.stride));
  const uint32_t parts = tile.heads * tile.shape.value_size / kPartValues;
  const uint32_t bytes = part_bytes(block.type);
  const uint32_t step = tile.block_cells;
  for (uint32_t first = 0; first < block.count; first += kDecodedCells) {
    transpose_cells(block, first, columns);
    for (uint32_t part = 0; part < parts; ++part) {
      raw::store(scales + part * step + first, widen_halves({scales_at(columns, part * bytes)}).vector);
    }
  }
  return scales;
}

template <Type Format, uint32_t Rows>
void add_head(const QueryTile& tile, const CacheBlock& block, uint32_t head, uint32_t first_row, const float* scales) {
  constexpr bool kHalves = Format == Type::kF16;
  const uint32_t size = padded_size(tile.shape.value_size);
  const uint32_t parts = size / kPartValues;
  Floats units[Rows];
  for (uint32_t part = 0; part < parts; ++part) {
    // Quants have their scales folded into the weights, which so differ from part to part.
    for (uint32_t row = 0; row < Rows && (!kHalves || part == 0); ++row) {
      const float* weights = tile.scores + (first_row + row) * tile.block_cells;
      const float* factors = kHalves ? nullptr : scales + (head * parts + part) * tile.block_cells;
      units[row] = narrow(kHalves, block.count, tile.weights + row * tile.block_cells, [=](uint32_t i) {
        const Vector weight = raw::load(weights + i);
        return Floats{kHalves ? weight : to_sf(qf32_mul(weight, raw::load(factors + i)))};
      });
    }
    attention_values<Format, Rows>(tile, block, block.data + head * block.head_stride + part * part_bytes(Format), units,
                                   tile.factors + first_row, tile.outputs + first_row * size + part * kPartValues);
  }
}

void accumulate(const QueryTile& tile, const CacheBlock& values) {
  const float* scales = values.type == Type::kF16 ? nullptr : gather_scales(tile, values);
  with_format(values.type, [&]<Type Format>(FormatTag<Format>) {
    for (uint32_t head = 0; head < tile.heads; ++head) {
      in_row_groups(tile, head, [&](uint32_t row, auto rows) { add_head<Format, rows>(tile, values, head, row, scales); });
    }
  });
}

}  // namespace

constinit const AttentionMethod kPackedAttention = {prepare, weigh, accumulate};

}  // namespace hexatile::kernels::hvx
