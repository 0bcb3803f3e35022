// Attention for many rows on a CPU. The lanes of a score vector are rows, so the softmax crosses
// no lanes and the keys need no transposing. Queries are kept as [panel][key size][kPanel] and scores as
// [panel][kMaskBlock][kPanel].
#ifndef HEXATILE_ISA_HVX

#include "kernels/generic/attention.h"

namespace hexatile::kernels::HEXATILE_ISA {
namespace {

// Both products keep 12 vectors in registers, or 24 with AVX-512.
constexpr uint32_t kVectors = 3;
constexpr uint32_t kPanel = kVectors * kLanes;
constexpr uint32_t kKeysAtOnce = kLanes == 16 ? 8 : 4;
constexpr uint32_t kOutputsAtOnce = kLanes == 16 ? 12 : 6;
static_assert(kWideRows % kPanel == 0 && kPanel % kOutputsAtOnce == 0);

void prepare(const QueryTile& tile) {
  const uint32_t size = tile.shape.key_size;
  const uint32_t rows = (tile.head_rows + kPanel - 1) / kPanel * kPanel;
  const float scale = tile.shape.query_scale;
  for (uint32_t row = 0; row < rows; ++row) {
    // The last row is repeated to fill its panel.
    const float* query = tile.row[row < tile.head_rows ? row : tile.head_rows - 1].query;
    float* column = tile.queries + row / kPanel * kPanel * size + row % kPanel;
    for (size_t i = 0; i < size; ++i) column[i * kPanel] = query[i] * scale;
  }
  clear_outputs(tile, rows);
}

void multiply_keys(const QueryTile& tile, uint32_t first_row, uint32_t cells, float* scores) {
  const uint32_t size = tile.shape.key_size;
  for (uint32_t cell = 0; cell < cells; cell += kKeysAtOnce) {
    Floats sums[kKeysAtOnce][kVectors] = {};
    multiply_add(sums, tile.decoded + cell * padded_size(size), padded_size(size), 1,
                 tile.queries + first_row * size, kPanel, size);
#pragma GCC unroll 32
    for (uint32_t n = 0; n < kKeysAtOnce * kVectors; ++n) {
      store(scores + cell * kPanel + n * kLanes, sums[n / kVectors][n % kVectors]);
    }
  }
}

void mask_scores(const QueryTile& tile, const CacheBlock& block, uint32_t first_row, float* scores) {
  float values[kMaskBlock];
  float masks[kMaskBlock * kPanel];
  float slopes[kPanel];
  const uint16_t* converted = nullptr;
  for (uint32_t lane = 0; lane < kPanel; ++lane) {
    const QueryRow& row = tile.row[first_row + lane < tile.head_rows ? first_row + lane : tile.head_rows - 1];
    for (uint32_t i = 0; i < block.count && row.mask != converted; i += kLanes) {
      store(values + i, load_halves(row.mask + block.first + i, min_of(kLanes, block.count - i)));
    }
    converted = row.mask;
    slopes[lane] = row.slope;
    for (size_t cell = 0; cell < block.count; ++cell) masks[cell * kPanel + lane] = values[cell];
  }
  for (uint32_t cell = 0; cell < block.count; ++cell) {
    for (uint32_t lane = 0, i = cell * kPanel; lane < kPanel; lane += kLanes, i += kLanes) {
      store(scores + i, apply_mask(load(scores + i), load(masks + i), load(slopes + lane)));
    }
  }
}

void softmax_panel(const QueryTile& tile, uint32_t first_row, uint32_t cells, float* scores) {
  const float* end = scores + cells * kPanel;
  Floats maxima[kVectors];
  for (Floats& maximum : maxima) maximum = splat(kHiddenScore);
  for (const float* cell = scores; cell != end; cell += kPanel) {
#pragma GCC unroll 4
    for (uint32_t j = 0; j < kVectors; ++j) maxima[j] = max(maxima[j], load(cell + j * kLanes));
  }
  for (uint32_t j = 0; j < kVectors; ++j) maxima[j] = raise_maxima(tile, first_row + j * kLanes, maxima[j]);
  Floats sums[kVectors] = {};
  for (float* cell = scores; cell != end; cell += kPanel) {
#pragma GCC unroll 4
    for (uint32_t j = 0; j < kVectors; ++j) {
      const Floats weights = weight_of(load(cell + j * kLanes) - maxima[j]);
      store(cell + j * kLanes, weights);
      sums[j] += weights;
    }
  }
  for (uint32_t j = 0; j < kVectors; ++j) add_to_sums(tile, first_row + j * kLanes, sums[j]);
}

void compute_weights(const QueryTile& tile, const CacheBlock& keys) {
  decode_cells(tile, keys, 0, {0, keys.count}, tile.shape.key_size);
  for (uint32_t row = 0; row < tile.head_rows; row += kPanel) {
    float* scores = tile.scores + row * kMaskBlock;
    multiply_keys(tile, row, keys.count, scores);
    for (uint32_t i = 0; tile.shape.cap != 0 && i < keys.count * kPanel; i += kLanes) {
      store(scores + i, tanh(load(scores + i)) * splat(tile.shape.cap));
    }
    if (keys.masked) mask_scores(tile, keys, row, scores);
    softmax_panel(tile, row, keys.count, scores);
  }
}

void accumulate(const QueryTile& tile, const CacheBlock& values) {
  const bool are_halves = stage_values(tile, values, 0, {0, values.count});
  for (uint32_t row = 0; row < tile.head_rows; row += kOutputsAtOnce) {
    const float* weights = tile.scores + row / kPanel * kPanel * kMaskBlock + row % kPanel;
    add_values<kOutputsAtOnce>(tile, are_halves, row, true, weights, 1, kPanel, values.count);
  }
}

}  // namespace

constinit const AttentionMethod kWideAttention = {prepare, compute_weights, accumulate};

}  // namespace hexatile::kernels::HEXATILE_ISA

#endif
