#include "kernels/generic/attention.h"

namespace hexatile::kernels::HEXATILE_ISA {
namespace {

// Decodes the first `values` of a row, a multiple of kLanes, to floats.
template <Type Format>
[[gnu::always_inline]] inline void decode_row(const std::byte* row, uint32_t values, float* out) {
  if constexpr (Format == Type::kF16) {
    const auto* halves = reinterpret_cast<const uint16_t*>(row);
#pragma GCC unroll 4
    for (uint32_t i = 0; i < values; i += kLanes) store(out + i, load_halves(halves + i));
  } else {
    constexpr uint32_t kQuantBytes = Format == Type::kQ8_0 ? 32 : 16;
    for (const float* end = out + values; out != end; out += 32, row += 2 + kQuantBytes) {
      // The quants that follow the scale make this load safe, except with 16 lanes of Q4_0.
      const Floats scale = splat(first_lane(
          load_halves(reinterpret_cast<const uint16_t*>(row), 2 * kLanes <= kQuantBytes ? kLanes : 1)));
#pragma GCC unroll 8
      for (uint32_t i = 0; i < kQuantBytes; i += kLanes) {
        const Ints quants = load_bytes(reinterpret_cast<const int8_t*>(row + 2 + i));
        if constexpr (Format == Type::kQ8_0) {
          store(out + i, to_floats(quants) * scale);
        } else {
          store(out + i, to_floats((quants & splat_int(15)) - splat_int(8)) * scale);
          store(out + i + 16, to_floats((shift_right(quants, 4) & splat_int(15)) - splat_int(8)) * scale);
        }
      }
    }
  }
}

template <Type Format>
void decode_rows(const std::byte* row, size_t stride, uint32_t count, uint32_t size, float* out) {
  const uint32_t bytes = row_bytes(Format, size);
  for (uint32_t cell = 0; cell < count; ++cell, row += stride, out += padded_size(size)) {
    // Cells are too far apart for the hardware's prefetcher, so this prefetches the next block.
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(row) + kMaskBlock * stride;
    for (uint32_t i = 0; i < bytes + 32; i += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + i), 0, 2);
    decode_row<Format>(row, size, out);
  }
}

void start(const QueryTile& tile, bool with_sinks) {
  for (uint32_t row = 0; row < tile.padded_rows; row += kLanes) {
    store(tile.maxima + row, splat(kNoScore));
    store(tile.sums + row, splat(0));
  }
  for (uint32_t row = 0; with_sinks && row < tile.heads * tile.head_rows; ++row) {
    tile.maxima[row] = tile.row[row].sink;
    tile.sums[row] = tile.row[row].sink > kNoScore ? 1 : 0;
  }
}

void merge(const QueryTile& tile, const QueryTile& other, uint32_t row) {
  if (other.maxima[row] <= kNoScore) return;
  const Floats own_maximum = splat(tile.maxima[row]);
  const Floats other_maximum = splat(other.maxima[row]);
  const Floats maximum = max(own_maximum, other_maximum);
  const Floats own_factor = weight_of(own_maximum - maximum);
  const Floats other_factor = weight_of(other_maximum - maximum);
  store_first(tile.maxima + row, maximum, 1);
  store_first(tile.sums + row,
              mul_add(splat(tile.sums[row]), own_factor, splat(other.sums[row]) * other_factor), 1);
  const uint32_t size = padded_size(tile.shape.value_size);
  for (uint32_t i = row * size; i < (row + 1) * size; i += kLanes) {
    store(tile.outputs + i,
          mul_add(load(tile.outputs + i), own_factor, load(other.outputs + i) * other_factor));
  }
}

void finish(const QueryTile& tile, Interval rows) {
  for (uint32_t row = rows.begin; row < rows.end; row += kLanes) {
    const uint32_t count = min_of(kLanes, rows.end - row);
    const Mask seen = greater(load_first(tile.maxima + row, count), splat(kNoScore));
    const Floats sums = max(load_first(tile.sums + row, count), splat(0x1p-20F));
    store_first(tile.factors + row, select(seen, reciprocal(sums), splat(0)), count);
  }
  const uint32_t size = tile.shape.value_size;
  const uint32_t whole = size / kLanes * kLanes;
  float* sums = tile.outputs + rows.begin * padded_size(size);
  for (uint32_t row = rows.begin; row < rows.end; ++row, sums += padded_size(size)) {
    const Floats scale = splat(tile.factors[row]);
    const Mask seen = greater(scale, splat(0));
    const auto result = [&](uint32_t i) { return select(seen, load(sums + i) * scale, splat(0)); };
    const bool is_narrow = tile.shape.out_type != Type::kF32;
    float* out = is_narrow ? sums : reinterpret_cast<float*>(tile.row[row].out);
    for (uint32_t i = 0; i < whole; i += kLanes) store(out + i, result(i));
    if (whole != size) store_first(out + whole, result(whole), size - whole);
    if (const uint32_t run = tile.shape.out_rotation; run != 0)
      rows::hadamard({out, out, run, size / run, run, run});
    if (is_narrow) rows::from_floats(tile.shape.out_type, out, size, tile.row[row].out);
  }
}

}  // namespace

#ifndef HEXATILE_ISA_HVX
MaskSummary summarise_mask(const uint16_t* mask, uint32_t cells) {
  MaskSummary summary;
  for (uint32_t first = 0, bit = 1; first < cells; first += kMaskBlock, bit <<= 1) {
    const uint32_t count = min_of(kMaskBlock, cells - first);
    uint16_t visible = 0;
    uint16_t masked = 0;
    uint16_t biased = 0;
    for (uint32_t i = 0; i < count; ++i) {
      const uint16_t value = mask[size_t{first} + i];
      visible |= value ^ kHiddenHalf;
      masked |= value;
      biased |= value == kHiddenHalf ? 0 : value;
    }
    summary.visible |= visible != 0 ? bit : 0;
    summary.masked |= masked != 0 ? bit : 0;
    summary.biased |= biased != 0 ? bit : 0;
  }
  return summary;
}
#endif

void decode_cells(const QueryTile& tile, const CacheBlock& block, uint32_t head, Interval cells,
                  uint32_t size) {
  const std::byte* row = block.data + size_t{cells.begin} * block.stride + size_t{head} * block.head_stride;
  const uint32_t count = cells.end - cells.begin;
  const uint32_t padded = padded_size(size);
  for (uint32_t cell = 0; cell < count && size != padded; ++cell) {
    for (uint32_t i = size / kLanes * kLanes; i < padded; i += kLanes)
      store(tile.decoded + cell * padded + i, splat(0));
  }
  // On the NPU these types have a method of their own.
  if constexpr (kLanes <= 16) {
    const auto fast = block.type == Type::kQ8_0                        ? decode_rows<Type::kQ8_0>
                      : block.type == Type::kQ4_0                      ? decode_rows<Type::kQ4_0>
                      : block.type == Type::kF16 && size % kLanes == 0 ? decode_rows<Type::kF16>
                                                                       : nullptr;
    if (fast != nullptr) return fast(row, block.stride, count, size, tile.decoded);
  }
  for (uint32_t cell = 0; cell < count; ++cell, row += block.stride) {
    tile.to_floats(block.type, row, size, tile.decoded + cell * padded);
  }
}

void drop_non_finite(const QueryTile& tile, uint32_t cells, uint32_t size) {
  for (uint32_t i = 0; i < cells * padded_size(size); i += kLanes) {
    const Floats values = load(tile.decoded + i);
    store(tile.decoded + i, select(greater(splat_int(0x7F000000), bits_of(abs(values))), values, splat(0)));
  }
}

void clear_outputs(const QueryTile& tile, uint32_t rows) {
  float* outputs = tile.outputs;
  const uint32_t count = rows * padded_size(tile.shape.value_size);
  for (uint32_t i = 0; i < count; i += kLanes) store(outputs + i, splat(0));
}

extern constinit const AttentionKernels kAttentionKernels = {
    .summarise = summarise_mask,
    .narrow = &kNarrowAttention,
#ifdef HEXATILE_ISA_HVX
    .packed = &kPackedAttention,
    .tiles = &kAttentionTileKernels,
#else
    .wide = &kWideAttention,
#endif
    .start = start,
    .merge = merge,
    .finish = finish,
};

}  // namespace hexatile::kernels::HEXATILE_ISA
