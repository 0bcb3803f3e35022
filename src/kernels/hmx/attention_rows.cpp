// Between rows of FP32 and tiles of FP16: the queries on their way in, and the outputs on their way out.
#include <utility>

#include "kernels/hmx/attention.h"

namespace hexatile::kernels::hvx {
namespace {

bool is_aligned(const std::byte* first_row, const RowTable& table, uint32_t size) {
  return table.is_aligned && offset_in_vector(first_row) == 0 && size % kLanes == 0;
}

template <bool Aligned>
[[gnu::noinline]] void attention_queries(const TileTask& task, const std::byte* queries) {
  const RowTable& table = *task.table;
  const uint32_t bytes = 4 * task.shape->keys.size;
  const uint32_t head_bytes = task.shape->keys.head_tiles * kHalfTileBytes;
  const Vector scale = splat(task.shape->query_scale * (1 << kQueryBits)).vector;
  Vector largest = Q6_V_vzero();
  for (uint32_t row = 0; row < table.rows; row += kRowBatch) {
    const std::byte* from[kRowBatch];
    std::byte* to[kBatchPairs];
#pragma GCC unroll 8
    for (uint32_t i = 0; i < kRowBatch; ++i) from[i] = queries + table.query[row + i];
#pragma GCC unroll 4
    for (uint32_t i = 0; i < kBatchPairs; ++i)
      to[i] = task.packed_queries + table.kv_head[row / 2 + i] * head_bytes + (row / 2 + i) * kVectorBytes;
    HEXATILE_NO_PIPELINING
    for (uint32_t offset = 0; offset < bytes; offset += kVectorBytes) {
      const uint32_t count = min_of(kVectorBytes, bytes - offset);
      Vector values[kRowBatch];
#pragma GCC unroll 8
      for (uint32_t i = 0; i < kRowBatch; ++i)
        values[i] = Aligned ? raw::load(from[i] + offset) : raw::load_bytes(from[i] + offset, count);
#pragma GCC unroll 4
      for (uint32_t i = 0; i < kBatchPairs; ++i) {
        Vector halves = to_hf(Qf32Pair{qf32_mul(values[2 * i], scale), qf32_mul(values[2 * i + 1], scale)});
        if constexpr (!Aligned) halves = Q6_V_vand_QV(first_bytes(count), halves);
        largest = Q6_Vh_vmax_VhVh(largest, half_magnitudes(halves));
        raw::store(to[i] + offset * kTilePairs, halves);
      }
    }
  }
  // A rotation adds up that many values.
  const int32_t growth = task.shape->query_rotation != 0 ? __builtin_ctz(task.shape->query_rotation) : 0;
  flag_overflow(task.overflow_flag, largest, static_cast<uint16_t>(0x7BFF - (growth << 10)));
}

// Where the products of a batch's pairs of rows begin.
[[gnu::always_inline]] inline std::array<const std::byte*, kBatchPairs> products_of(const TileTask& task,
                                                                                    uint32_t row) {
  std::array<const std::byte*, kBatchPairs> starts;
  const uint32_t head_bytes = task.shape->values.tiles * kHalfTileBytes;
  unrolled<kBatchPairs>([&](uint32_t i) {
    starts[i] = task.products + task.table->kv_head[row / 2 + i] * head_bytes + (row / 2 + i) * kVectorBytes;
  });
  return starts;
}

template <bool Fresh>
[[gnu::noinline]] void attention_outputs(const TileTask& task) {
  const RowTable& table = *task.table;
  const uint32_t bytes = task.shape->values.tiles * kVectorBytes;
  const Vector one = splat_half(half_power_of_two(0));
  const Vector all_factors = raw::load(task.factors);
  Vector largest = Q6_V_vzero();
  WordBroadcast broadcast;
  for (uint32_t row = 0; row < table.rows; row += kRowBatch) {
    Vector factors[kRowBatch];
    const auto from = products_of(task, row);
#pragma GCC unroll 8
    for (uint32_t i = 0; i < kRowBatch; ++i, broadcast.next()) factors[i] = broadcast(all_factors);
    std::byte* outputs = task.outputs + row * bytes;
    HEXATILE_NO_PIPELINING
    for (uint32_t offset = 0; offset < bytes; offset += kVectorBytes, outputs += kVectorBytes) {
      const auto add = [&](Qf32 more, uint32_t i) {
        return to_sf(Fresh ? more : qf32_add(more, qf32_mul(raw::load(outputs + i * bytes), factors[i])));
      };
      Vector sums[kRowBatch];
#pragma GCC unroll 4
      for (uint32_t i = 0; i < kRowBatch; i += 2) {
        const Vector halves = raw::load(from[i / 2] + offset * kTilePairs);
        largest = Q6_Vh_vmax_VhVh(largest, half_magnitudes(halves));
        const Qf32Pair more = qf32_mul_hf(halves, one);
        sums[i] = add(more.even, i);
        sums[i + 1] = add(more.odd, i + 1);
      }
#pragma GCC unroll 8
      for (uint32_t i = 0; i < kRowBatch; ++i) raw::store(outputs + i * bytes, sums[i]);
    }
  }
  flag_overflow(task.overflow_flag, largest);
}

// For rows whose cells were all in one chunk. Their factors are rounded to halves, as the products were.
template <bool Narrows>
[[gnu::noinline]] void attention_only_results(const TileTask& task, Vector all_factors, std::byte* out) {
  const RowTable& table = *task.table;
  const uint32_t bytes = 4 * task.shape->values.size;
  const Vector rounded = to_hf(Qf32Pair{qf32_add(all_factors, Q6_V_vzero()), qfloat_zero()});
  const Vector pairs = Q6_Vh_vdeal_Vh(rounded);
  Vector largest = Q6_V_vzero();
  WordBroadcast broadcast;
  for (uint32_t row = 0; row < table.rows; row += kRowBatch) {
    Vector factors[kBatchPairs];
    std::byte* to[kRowBatch];
    auto from = products_of(task, row);
    unrolled<kBatchPairs>([&](uint32_t i) {
      factors[i] = broadcast(pairs);
      broadcast.next();
    });
    constexpr uint32_t kTiles = Narrows ? 2 : 1;  // that fill a vector of a row
    unrolled<kRowBatch>([&](uint32_t i) { to[i] = out + table.out[row + i] / kTiles; });
    repeat(bytes / kTiles / kVectorBytes, [&] {
      Vector results[kRowBatch];
      unrolled<kBatchPairs>([&](uint32_t i) {
        std::array<Floats, kTiles> even;
        std::array<Floats, kTiles> odd;
        unrolled<kTiles>([&](uint32_t tile) {
          const Vector halves = raw::load(std::exchange(from[i], from[i] + kHalfTileBytes));
          largest = Q6_Vh_vmax_VhVh(largest, half_magnitudes(halves));
          const Qf32Pair wide = qf32_mul_hf(halves, factors[i]);
          even[tile] = {to_sf(wide.even)};
          odd[tile] = {to_sf(wide.odd)};
        });
        results[2 * i] = Narrows ? to_bfloats(even[0], even.back()) : even[0].vector;
        results[2 * i + 1] = Narrows ? to_bfloats(odd[0], odd.back()) : odd[0].vector;
      });
      unrolled<kRowBatch>(
          [&](uint32_t i) { raw::store(std::exchange(to[i], to[i] + kVectorBytes), results[i]); });
    });
  }
  flag_overflow(task.overflow_flag, largest);
}

template <bool Aligned>
[[gnu::noinline]] void attention_results(const TileTask& task, Vector all_factors, std::byte* out) {
  const RowTable& table = *task.table;
  const uint32_t bytes = 4 * task.shape->values.size;
  const uint32_t stride = task.shape->values.tiles * kVectorBytes;
  WordBroadcast broadcast;
  for (uint32_t row = 0; row < table.rows; row += kRowBatch) {
    Vector factors[kRowBatch];
    std::byte* to[kRowBatch];
#pragma GCC unroll 8
    for (uint32_t i = 0; i < kRowBatch; ++i, broadcast.next()) {
      factors[i] = broadcast(all_factors);
      to[i] = out + table.out[row + i];
    }
    const std::byte* outputs = task.outputs + row * stride;
    HEXATILE_NO_PIPELINING
    for (uint32_t offset = 0; offset < bytes; offset += kVectorBytes, outputs += kVectorBytes) {
      Vector results[kRowBatch];
#pragma GCC unroll 8
      for (uint32_t i = 0; i < kRowBatch; ++i)
        results[i] = to_sf(qf32_mul(raw::load(outputs + i * stride), factors[i]));
#pragma GCC unroll 8
      for (uint32_t i = 0; i < kRowBatch; ++i) {
        Aligned ? raw::store(to[i] + offset, results[i])
                : raw::store_bytes(to[i] + offset, results[i], min_of(kVectorBytes, bytes - offset));
      }
    }
  }
}

// In place, for a multiple of 256 floats.
void narrow(std::byte* values, uint32_t count) {
  std::byte* out = values;
  repeat(count / (8 * kLanes), [&] {
    Vector results[4];
    unrolled<4>([&](uint32_t i) {
      results[i] = to_bfloats({raw::load(values)}, {raw::load(values + kVectorBytes)});
      values += 2 * kVectorBytes;
    });
    unrolled<4>([&](uint32_t i) { raw::store(std::exchange(out, out + kVectorBytes), results[i]); });
  });
}

}  // namespace

void pack_queries(const TileTask& task, const std::byte* queries) {
  const TileShape& shape = *task.shape;
  if (shape.stack > 1) fill_vectors(task.queries, shape.stack * shape.keys.head_tiles * kHalfTileBytes);
  (is_aligned(queries, *task.table, shape.keys.size) ? attention_queries<true>
                                                     : attention_queries<false>)(task, queries);
}

void accumulate_products(const TileTask& task) {
  (task.fresh ? attention_outputs<true> : attention_outputs<false>)(task);
}

void finish_rows(const TileTask& task, std::byte* out) {
  // The sum of a row that has a level is at least 2^(kWeightBits - 1).
  const Floats sums{raw::load(sums_of(task))};
  const Floats factors =
      select(greater(sums, splat(1)), reciprocal(max(sums, splat(1))) * splat(1 << kProductBits), splat(0));
  const CacheTiles& values = task.shape->values;
  const bool aligned = is_aligned(out, *task.table, values.size);
  if (task.mask.visible != 0) {
    if (task.fresh && aligned)
      return (task.shape->narrows ? attention_only_results<true>
                                  : attention_only_results<false>)(task, factors.vector, out);
    accumulate_products(task);
  } else if (task.fresh) {
    fill_vectors(task.outputs, task.table->rows * values.tiles * kVectorBytes);
  }
  (aligned ? attention_results<true> : attention_results<false>)(task, factors.vector, out);
  if (task.shape->narrows) narrow(out, task.table->rows * values.size);
}

}  // namespace hexatile::kernels::hvx
