// Attention for few rows: the lanes of a score vector are cells.
#include "kernels/generic/attention.h"

namespace hexatile::kernels::HEXATILE_ISA {
namespace {

void prepare(const QueryTile& tile) {
  const uint32_t size = tile.shape.key_size;
  const Floats scale = splat(tile.shape.query_scale);
  for (uint32_t row = 0; row < tile.heads * tile.head_rows; ++row) {
    float* scaled = tile.queries + row * padded_size(size);
    const float* query = rotated_query(tile, row, scaled);
    for (uint32_t i = 0; i < size; i += kLanes) {
      store(scaled + i, load_first(query + i, min_of(kLanes, size - i)) * scale);
    }
  }
  clear_outputs(tile, tile.heads * tile.head_rows);
}

// Lane i is the sum of the lanes of vectors[i % Count] whose index is i modulo Count.
template <uint32_t Count>
[[gnu::always_inline]] inline Floats fold(const Floats* vectors) {
  if constexpr (Count == 1) {
    return *vectors;
  } else {
    static constexpr struct Pattern {
      float upper[kLanes];
      constexpr Pattern() : upper() {
        for (uint32_t lane = 0; lane < kLanes; ++lane) upper[lane] = (lane & (Count / 2)) != 0 ? 1 : 0;
      }
    } kPattern;
    const Mask upper = greater(load(kPattern.upper), splat(0));
    const Floats low = fold<Count / 2>(vectors);
    const Floats high = fold<Count / 2>(vectors + Count / 2);
    return select(upper, high, low) + swap_lanes(select(upper, low, high), Count / 2);
  }
}

// A query's products with kLanes decoded keys.
Floats products(const float* query, const float* keys, uint32_t size) {
  const size_t stride = padded_size(size);
  Floats sums[kLanes];
#pragma GCC unroll 16
  for (uint32_t cell = 0; cell < kLanes; ++cell) sums[cell] = load(query) * load(keys + cell * stride);
  for (uint32_t i = kLanes; i < size; i += kLanes) {
    const Floats part = load(query + i);
#pragma GCC unroll 16
    for (uint32_t cell = 0; cell < kLanes; ++cell) {
      sums[cell] = mul_add(part, load(keys + cell * stride + i), sums[cell]);
    }
  }
  return fold<kLanes>(sums);
}

void compute_weights(const QueryTile& tile, const CacheBlock& keys) {
  const uint32_t size = tile.shape.key_size;
  for (uint32_t first = 0; first < keys.count; first += kLanes) {
    for (uint32_t head = 0; head < tile.heads; ++head) {
      decode_cells(tile, keys, head, {first, min_of(keys.count, first + kLanes)}, size);
      for (uint32_t row = head * tile.head_rows; row < (head + 1) * tile.head_rows; ++row) {
        store(tile.scores + row * tile.block_cells + first,
              products(tile.queries + row * padded_size(size), tile.decoded, size));
      }
    }
  }
  finish_scores(tile, keys);
  for (uint32_t row = 0; row < tile.heads * tile.head_rows; ++row) {
    float* scores = tile.scores + row * tile.block_cells;
    const Floats maximum = splat(tile.maxima[row]);
    Floats sum = splat(0);
    for (const float* end = scores + keys.count; scores < end; scores += kLanes) {
      const Floats weights = weight_of(load(scores) - maximum);
      store(scores, weights);
      sum += weights;
    }
    store_first(tile.row_temp + row, sum_lanes(sum), 1);
  }
  add_row_sums(tile);
}

template <uint32_t Rows>
void add_cells(const QueryTile& tile, bool are_halves, Interval rows, Interval cells) {
  for (; rows.begin + Rows <= rows.end; rows.begin += Rows) {
    add_values<Rows>(tile, are_halves, rows.begin, cells.begin == 0,
                     tile.scores + rows.begin * tile.block_cells + cells.begin, tile.block_cells, 1,
                     cells.end - cells.begin);
  }
  if constexpr (Rows > 1) add_cells<Rows - 1>(tile, are_halves, rows, cells);
}

void accumulate(const QueryTile& tile, const CacheBlock& values) {
  for (uint32_t first = 0; first < values.count; first += kDecodedCells) {
    const Interval cells{first, min_of(values.count, first + kDecodedCells)};
    for (uint32_t head = 0; head < tile.heads; ++head) {
      add_cells<4>(tile, stage_values(tile, values, head, cells),
                   {head * tile.head_rows, (head + 1) * tile.head_rows}, cells);
    }
  }
}

// Caps and masks a row's products in place, and returns their maximum in every lane.
Floats finish_row(const QueryTile& tile, const CacheBlock& block, uint32_t row) {
  float* scores = tile.scores + row * tile.block_cells;
  const QueryRow& query = tile.row[row];
  const bool capped = tile.shape.cap != 0;
  const uint32_t plain = capped || block.masked ? 0 : block.count / kLanes * kLanes;
  Floats peak = splat(kHiddenScore);
  for (uint32_t i = 0; i < plain; i += kLanes) peak = max(peak, load(scores + i));
  for (uint32_t i = plain; i < block.count; i += kLanes) {
    const uint32_t count = min_of(kLanes, block.count - i);
    Floats score = load(scores + i);
    if (capped) score = tanh(score) * splat(tile.shape.cap);
    if (block.masked)
      score = apply_mask(score, load_halves(query.mask + block.first + i, count), splat(query.slope));
    score = select(first_lanes(count), score, splat(kHiddenScore));
    store(scores + i, score);
    peak = max(peak, score);
  }
  return max_lanes(peak);
}

}  // namespace

// Each step covers all rows, so that no scalar load waits for the vector store just before it.
void finish_scores(const QueryTile& tile, const CacheBlock& block) {
  const uint32_t rows = tile.heads * tile.head_rows;
  for (uint32_t row = 0; row < rows; ++row) store_first(tile.row_temp + row, finish_row(tile, block, row), 1);
  for (uint32_t row = 0; row < rows; row += kLanes) raise_maxima(tile, row, load(tile.row_temp + row));
}

void add_row_sums(const QueryTile& tile) {
  const uint32_t rows = tile.heads * tile.head_rows;
  for (uint32_t row = 0; row < rows; row += kLanes) add_to_sums(tile, row, load(tile.row_temp + row));
}

constinit const AttentionMethod kNarrowAttention = {prepare, compute_weights, accumulate};

}  // namespace hexatile::kernels::HEXATILE_ISA
