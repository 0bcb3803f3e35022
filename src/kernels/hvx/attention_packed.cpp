// Attention for few rows on HVX. Keys are transposed so that a lane is a cell, and values interleaved so that
// a lane is an output. Queries and weights come from scalar registers, as pairs of 16-bit numbers scaled by a
// power of two: halves against F16, integers against quants. So no sum crosses lanes, and nothing overflows.
#include "kernels/hvx/attention_cache.h"

namespace hexatile::kernels::hvx {
namespace {

using Word [[gnu::may_alias]] = int32_t;

constexpr uint32_t kHalfLanes = 2 * kLanes;
constexpr int32_t kTopWeightBits = 15;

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
    for (Qf32& sum : sums_) sum = qfloat_zero();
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
void for_each_row_group(const QueryTile& tile, uint32_t head, Body body) {
  static_assert(kRowsAtOnce == 4);
  uint32_t row = head * tile.head_rows;
  const uint32_t end = row + tile.head_rows;
  for (; row + 4 <= end; row += 4) body(row, std::integral_constant<uint32_t, 4>{});
  if ((tile.head_rows & 2) != 0) body(row, std::integral_constant<uint32_t, 2>{});
  if ((tile.head_rows & 1) != 0) body(end - 1, std::integral_constant<uint32_t, 1>{});
}

// Two vectors of floats below 2^31 as interleaved 16-bit integers, rounded from their upper halves.
Vector upper_halves(Qf32 even, Qf32 odd) {
  return Q6_Vh_vround_VwVw_sat(int_from_sf(to_sf(odd)), int_from_sf(to_sf(even)));
}

// Each row of tile.queries gets 16-bit numbers in its first half, scaled so that the largest has 15 bits. The
// float after them is the factor that undoes that scaling.
void prepare(const QueryTile& tile) {
  const uint32_t size = tile.shape.key_size;
  const bool halves = tile.key_type == Type::kF16;
  for (uint32_t row = 0; row < tile.rows(); ++row) {
    float* out = tile.queries + row * padded_size(size);
    const float* query = rotated_query(tile, row, out);
    const auto from = [&](uint32_t i) { return load_first(query + i, min_of(kLanes, size - i)); };
    Floats largest = splat(0x1p-90F);
    for (uint32_t i = 0; i < size; i += kLanes) largest = max(largest, abs(from(i)));
    const Ints unscale = (bits_of(max_lanes(largest)) & splat_int(0x7F800000)) - splat_int(14 << 23);
    const Vector scale = (splat_int(254 << 23) - unscale + splat_int(halves ? 0 : 16 << 23)).vector;
    for (uint32_t i = 0; i < size; i += kHalfLanes) {
      const Vector low = from(i).vector;
      const Vector high = from(i + kLanes < size ? i + kLanes : i).vector;
      const Qf32Pair scaled{qf32_mul(low, scale), qf32_mul(high, scale)};
      raw::store(out + i / 2, Q6_Vh_vdeal_Vh(halves ? to_hf(scaled) : upper_halves(scaled.even, scaled.odd)));
    }
    store_first(out + padded_size(size) / 2, from_bits(unscale) * splat(tile.shape.query_scale), 1);
  }
  clear_outputs(tile, tile.rows());
}

// The scores of Rows rows for 32 transposed cells, whose head starts at byte `offset`.
template <Type Format, uint32_t Rows>
[[gnu::noinline]] void attention_keys(const std::byte* columns, uint32_t offset, uint32_t size,
                                      const float* queries, float* scores, uint32_t score_step) {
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
    HEXATILE_NO_PIPELINING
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

// Turns a row's scores into halves of its weights times 2^kTopWeightBits, in place. Returns their true sum.
Floats softmax_row(float* scores, uint32_t count, float maximum) {
  constexpr int32_t kFloor = -15 - kTopWeightBits;
  if (const uint32_t end = padded_size(count); end % kHalfLanes != 0)
    store(scores + end, splat(kHiddenScore));
  // With half a step more, truncation rounds.
  const Vector top = splat(maximum + 0x1p-9F).vector;
  const Vector floors = hf_from_int(Q6_Vh_vsplat_R(kFloor));
  Qf32 sum = qfloat_zero();
  HEXATILE_NO_PIPELINING
  for (uint32_t i = 0; i < count; i += kHalfLanes) {
    const Qf32Pair below{qf32_sub(raw::load(scores + i), top), qf32_sub(raw::load(scores + i + kLanes), top)};
    const Vector weights =
        half_weights(min_hf(to_hf(below), Q6_V_vzero()), floors, Q6_Vh_vsplat_R(kFloor * 256));
    raw::store(scores + i / 2, Q6_Vh_vdeal_Vh(weights));
    const Qf32Pair wide = qf32_mul_hf(weights, splat_half(half_power_of_two(0)));
    sum = qf32_add(sum, qf32_add(wide.even, wide.odd));
  }
  return sum_lanes({to_sf(sum)}) * splat(1.0F / (1 << kTopWeightBits));
}

void compute_weights(const QueryTile& tile, const CacheBlock& keys) {
  auto* columns = reinterpret_cast<std::byte*>(tile.decoded);
  const uint32_t size = tile.shape.key_size;
  with_format(keys.type, [&]<Type Format>(FormatTag<Format>) {
    for (uint32_t first = 0; first < keys.count; first += kDecodedCells) {
      transpose_cells(keys, first, columns);
      for (uint32_t head = 0; head < tile.heads; ++head) {
        for_each_row_group(tile, head, [&](uint32_t row, auto rows) {
          attention_keys<Format, rows>(columns, head * keys.head_stride, size,
                                       tile.queries + row * padded_size(size),
                                       tile.scores + row * tile.block_cells + first, tile.block_cells);
        });
      }
    }
  });
  finish_scores(tile, keys);
  for (uint32_t row = 0; row < tile.rows(); ++row) {
    store_first(tile.row_temp + row,
                softmax_row(tile.scores + row * tile.block_cells, keys.count, tile.maxima[row]), 1);
  }
  add_row_sums(tile);
}

// Adds one part of a block's values to the outputs of Rows rows, whose weights are in tile.weights.
template <Type Format, uint32_t Rows>
[[gnu::noinline]] void attention_values(const QueryTile& tile, const CacheBlock& block, const std::byte* cell,
                                        const Floats* unscale, const float* factors, float* outputs) {
  const auto* words = reinterpret_cast<const Word*>(tile.weights);
  const uint32_t step = tile.block_cells / 2;
  const uint32_t stride = block.stride;
  Dots<Format, Rows> dots;
  if constexpr (Format == Type::kF16) {
    HEXATILE_NO_PIPELINING
    for (uint32_t i = 0; i < block.count / 8; ++i) {
#pragma GCC unroll 4
      for (uint32_t j = 0; j < 4; ++j, cell += 2 * stride)
        dots.add(value_pairs<Format>(cell, cell + stride), words++, step);
    }
  } else {
    for (uint32_t i = 0; i < block.count / 8 * 4; ++i, cell += 2 * stride) {
      dots.add(value_pairs<Format>(cell, cell + stride), words++, step);
    }
  }
  // An odd last cell pairs with itself, at a weight of zero.
  HEXATILE_NO_PIPELINING
  for (auto left = static_cast<int32_t>(block.count % 8); left > 0; left -= 2, cell += 2 * stride) {
    dots.add(value_pairs<Format>(cell, left == 1 ? cell : cell + stride), words++, step);
  }
  const uint32_t size = padded_size(tile.shape.value_size);
  for (uint32_t row = 0; row < Rows; ++row, outputs += size) {
    raw::store(outputs, mul_add({raw::load(outputs)}, splat(factors[row]), dots[row] * unscale[row]).vector);
  }
}

// Each part's scales, [head][part][block_cells].
const uint16_t* gather_scales(const QueryTile& tile, const CacheBlock& block) {
  auto* columns = reinterpret_cast<std::byte*>(tile.decoded);
  auto* scales = reinterpret_cast<uint16_t*>(columns + transposed_bytes(block.stride));
  const uint32_t parts = tile.heads * tile.shape.value_size / kPartValues;
  const uint32_t bytes = part_bytes(block.type);
  const uint32_t step = tile.block_cells;
  for (uint32_t first = 0; first < block.count; first += kDecodedCells) {
    transpose_cells(block, first, columns);
    // A vector holds two groups. The first fills it, in case there is no second.
    const Predicate kept = Q6_Q_vsetq_R(static_cast<int32_t>(first % kHalfLanes * 2));
    uint16_t* out = scales + first / kHalfLanes * kHalfLanes;
    for (uint32_t part = 0; part < parts; ++part, out += step) {
      const Vector words = scales_at(columns, part * bytes);
      store_if(Q6_Q_not_Q(kept), out, Q6_Vh_vpacke_VwVw(words, words));
    }
  }
  return scales;
}

// Writes the products of weights and scales as 16-bit integers, and returns the factor that undoes their
// scaling.
Floats fold_scales(const uint16_t* weights, const uint16_t* scales, uint32_t count, uint16_t* out) {
  // Adding two halves' bits nearly multiplies them: the product is below 2^(exponent field - 29) * 1.125.
  Vector largest = Q6_V_vzero();
  HEXATILE_NO_PIPELINING
  for (uint32_t i = 0; i < count; i += kHalfLanes) {
    largest = Q6_Vuh_vmax_VuhVuh(
        largest, Q6_Vh_vadd_VhVh(raw::load(weights + i), half_magnitudes(raw::load(scales + i))));
  }
#pragma GCC unroll 6
  for (int32_t bytes = 64; bytes >= 2; bytes /= 2)
    largest = Q6_Vuh_vmax_VuhVuh(largest, Q6_V_vror_VR(largest, bytes));
  const Ints exponent =
      shift_left({Q6_Vuw_vlsr_VuwR(largest, 26)}, 23) - splat_int(43 << 23);  // of that factor
  const Vector scale = (splat_int((127 + 16) << 23) - exponent).vector;
  HEXATILE_NO_PIPELINING
  for (uint32_t i = 0; i < count; i += kHalfLanes) {
    const Qf32Pair products = qf32_mul_hf(raw::load(weights + i), raw::load(scales + i));
    raw::store(out + i,
               upper_halves(qf32_mul(to_sf(products.even), scale), qf32_mul(to_sf(products.odd), scale)));
  }
  return from_bits(exponent + splat_int((127 - kTopWeightBits) << 23));
}

// Puts the weights of some rows for one part where scalar code can read them.
[[gnu::noinline]] void stage_weights(const QueryTile& tile, Interval rows, const uint16_t* scales,
                                     uint32_t count, Floats* unscale) {
  uint16_t* out = tile.weights;
  for (uint32_t row = rows.begin; row < rows.end; ++row, out += tile.block_cells) {
    const auto* weights = reinterpret_cast<const uint16_t*>(tile.scores + row * tile.block_cells);
    for (uint32_t i = 0; i < count && scales == nullptr; i += kHalfLanes)
      raw::store(out + i, raw::load(weights + i));
    *unscale++ =
        scales != nullptr ? fold_scales(weights, scales, count, out) : splat(1.0F / (1 << kTopWeightBits));
  }
}

template <Type Format, uint32_t Rows>
void add_head(const QueryTile& tile, const CacheBlock& block, uint32_t head, uint32_t row,
              const uint16_t* scales) {
  const uint32_t size = padded_size(tile.shape.value_size);
  const uint32_t parts = size / kPartValues;
  Floats unscale[Rows];
  if (Format == Type::kF16) stage_weights(tile, {row, row + Rows}, nullptr, block.count, unscale);
  for (uint32_t part = 0; part < parts; ++part) {
    if (Format != Type::kF16) {
      stage_weights(tile, {row, row + Rows}, scales + (head * parts + part) * tile.block_cells, block.count,
                    unscale);
    }
    attention_values<Format, Rows>(tile, block,
                                   block.data + head * block.head_stride + part * part_bytes(Format), unscale,
                                   tile.factors + row, tile.outputs + row * size + part * kPartValues);
  }
}

void accumulate(const QueryTile& tile, const CacheBlock& values) {
  const uint16_t* scales = values.type == Type::kF16 ? nullptr : gather_scales(tile, values);
  with_format(values.type, [&]<Type Format>(FormatTag<Format>) {
    for (uint32_t head = 0; head < tile.heads; ++head) {
      for_each_row_group(tile, head, [&](uint32_t row, auto rows) {
        add_head<Format, rows>(tile, values, head, row, scales);
      });
    }
  });
}

}  // namespace

constinit const AttentionMethod kPackedAttention = {prepare, compute_weights, accumulate};

}  // namespace hexatile::kernels::hvx
