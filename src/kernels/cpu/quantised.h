#pragma once

#include <algorithm>

#include "kernels/cpu/decode.h"
#include "kernels/cpu/group.h"
#include "kernels/cpu/traverse.h"
#include "kernels/matmul.h"

// Quantised weights times quantised tokens, a slice of 256 inputs at a time. A few tokens take their codes
// straight from the panel. For more, the slice is first expanded to a byte a weight, in the L1 cache.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr uint32_t kSliceTiles = tiles::kSliceInputs / tiles::kTileInputs;

struct SliceAffines {
  static constexpr uint32_t kMaxGroups = 2 * kSliceTiles;
  Floats scales[kMaxGroups][kPanelVectors];
  Floats biases[kMaxGroups][kPanelVectors];

  Affines at(size_t group, size_t vector) const { return {scales[group][vector], biases[group][vector]}; }
};

struct alignas(kLineBytes) ExpandedSlice {
  Codes codes[kSliceTiles * tiles::kTileGroups][kPanelVectors];  // by step
  SliceAffines affines;
};

// Up to 256 inputs of a panel.
template <class Format>
struct Slice {
  static constexpr const tiles::Layout& kLayout = Format::kLayout;
  static constexpr Coding kCoding = coding_of<Format>();
  static constexpr uint32_t kBytes = tiles::panel_bytes(kLayout.type, tiles::kSliceInputs);
  static constexpr bool kPacksScales = kLayout.block_tiles() > 1;

  const std::byte* data;
  uint32_t tile_count;

  const std::byte* low_plane(uint32_t tile) const {
    const uint32_t block = tile / kLayout.block_tiles();
    return data + block * kLayout.block_bytes() + kLayout.low_plane(tile % kLayout.block_tiles(), block);
  }

  Headers<Format> headers(uint32_t block, uint32_t row) const {
    return {data + block * kLayout.block_bytes(), block, row};
  }

  void read_affines(SliceAffines& __restrict out) const {
    constexpr uint32_t kGroups = kLayout.block_inputs() / kCoding.group;
    for (uint32_t block = 0; block < tile_count / kLayout.block_tiles(); ++block) {
      for (uint32_t vector = 0; vector < kPanelVectors; ++vector) {
        const Headers<Format> rows = headers(block, row_of(vector));
        HEXATILE_UNROLL for (uint32_t group = 0; group < kGroups; ++group) {
          const auto [scale, bias] = affines(rows, group);
          out.scales[block * kGroups + group][vector] = scale;
          if (kCoding.has_bias) out.biases[block * kGroups + group][vector] = bias;
        }
      }
    }
  }
};

// One token. `unpacked` is read only if the format packs its scales.
template <class Format>
[[gnu::noinline]] void multiply_direct(Slice<Format> slice, const SliceAffines& unpacked,
                                       const std::byte* inputs, float* sums) {
  constexpr Coding kCoding = coding_of<Format>();
  constexpr Shape kShape = {.vectors = 4, .tokens = 1};
  constexpr uint32_t kParts = tiles::kTileInputs / kCoding.group;
  constexpr uint32_t kStripBytes = Slice<Format>::kBytes / kSliceTiles * kShape.vectors / kPanelVectors;
  const std::byte* position = slice.data;
  HEXATILE_ROLLED for (uint32_t tile = 0; tile < slice.tile_count; ++tile, inputs += sizeof(InputBlock)) {
    const std::byte* plane = slice.low_plane(tile);
    HEXATILE_ROLLED for (uint32_t first = 0; first < kPanelVectors; first += kShape.vectors) {
      const StreamPrefetcher<kStripBytes> streams(position);
      position += kStripBytes;
      const uint32_t row = first / 2 * kLanes;
      HEXATILE_UNROLL for (uint32_t part = 0; part < kParts; ++part) {
        const auto codes = [&](uint32_t step, uint32_t vector) {
          if (vector == 0) streams.prefetch(part * kCoding.steps() + step, tiles::kTileGroups);
          return read_codes<Format>(plane + size_t{4} * row, part * kCoding.steps() + step,
                                    vector / 2 * kLanes, vector % 2);
        };
        const auto affines_of = [&](uint32_t vector) {
          if constexpr (Slice<Format>::kPacksScales) return unpacked.at(tile * kParts + part, first + vector);
          return affines(slice.headers(tile, row + row_of(vector)), 0);
        };
        Ints dots[1][kShape.vectors];
        dot_group<kCoding, kShape>(codes, reinterpret_cast<const int8_t*>(inputs) + part * kCoding.group, 0,
                                   dots);
        add_group<kCoding, kShape>(dots, affines_of, inputs, 0, part, sums + row);
      }
    }
  }
}

// Where signed codes cost no more than unsigned ones, expansion subtracts the zero point.
constexpr Coding expanded_coding(Coding coding) {
  return kSignedDot ? Coding{8, 0, coding.group, coding.has_bias} : coding;
}

template <class Format>
void expand_codes(Slice<Format> slice, ExpandedSlice& __restrict out) {
  constexpr auto kZeroPoint = static_cast<uint8_t>(kSignedDot ? coding_of<Format>().zero_point : 0);
  HEXATILE_ROLLED for (uint32_t tile = 0; tile < slice.tile_count; ++tile) {
    HEXATILE_ROLLED for (uint32_t first = 0; first < kPanelVectors; first += 2) {
      const std::byte* plane = slice.low_plane(tile) + size_t{2} * first * kLanes;
      HEXATILE_UNROLL for (uint32_t step = 0; step < tiles::kTileGroups; step += 2) {
        HEXATILE_UNROLL for (uint32_t upper = 0; upper < 2; ++upper) {
          Codes even = read_codes<Format>(plane, step, 0, upper) - kZeroPoint;
          Codes odd = read_codes<Format>(plane, step + 1, 0, upper) - kZeroPoint;
#ifdef HEXATILE_PAIRED_STEPS
          pair_steps(even, odd);
#endif
          auto* steps = &out.codes[tile * tiles::kTileGroups];
          steps[step][size_t{first} + upper] = even;
          steps[step + 1][size_t{first} + upper] = odd;
        }
      }
    }
  }
}

template <Coding C, Shape S>
[[gnu::noinline]] void multiply_expanded(const ExpandedSlice& slice, uint32_t groups, const std::byte* inputs,
                                         size_t stride, float* sums, SlicePrefetcher& prefetcher) {
  constexpr uint32_t kParts = tiles::kTileInputs / C.group;
  HEXATILE_ROLLED for (size_t group = 0; group < groups; ++group) {
    prefetcher.advance();
    const std::byte* block = inputs + group / kParts * sizeof(InputBlock);
    const uint32_t part = group % kParts;
    const auto* values = reinterpret_cast<const int8_t*>(block) + part * C.group;
    HEXATILE_ROLLED for (size_t first = 0; first < kPanelVectors; first += S.vectors) {
      // Without this barrier, the compiler hoists every input's load out of the loop and spills registers.
      __asm__ volatile("" ::: "memory");
      const auto codes = [&](size_t step, size_t vector) {
        return slice.codes[group * C.steps() + step][first + vector];
      };
      const auto affines_of = [&](size_t vector) { return slice.affines.at(group, first + vector); };
      Ints dots[S.tokens][S.vectors];
#ifdef HEXATILE_PAIRED_STEPS
      dot_paired_group<C, S>(codes, values, stride, dots);
#else
      dot_group<C, S>(codes, values, stride, dots);
#endif
      add_group<C, S>(dots, affines_of, block, stride, part, sums + first / 2 * kLanes);
    }
  }
}

template <class Format>
void multiply_quantised(const PanelProduct& product) {
  constexpr Coding kCoding = expanded_coding(coding_of<Format>());
  const size_t stride = product.prepared_stride;
  ExpandedSlice expanded;
  for (uint32_t input = 0; input < product.inputs; input += tiles::kSliceInputs) {
    const uint32_t count = std::min(tiles::kSliceInputs, product.inputs - input);
    const Slice<Format> slice = {product.panel + tiles::panel_bytes(Format::kLayout.type, input),
                                 count / tiles::kTileInputs};
    const std::byte* inputs =
        product.prepared + (product.first_input + input) / tiles::kTileInputs * sizeof(InputBlock);
    const bool direct = product.tokens <= kMaxDirectTokens;
    if (slice.kPacksScales || !direct) slice.read_affines(expanded.affines);
    if (direct) {
      for (size_t token = 0; token < product.tokens; ++token) {
        multiply_direct(slice, expanded.affines, inputs + token * stride,
                        product.sums + token * tiles::kPanelRows);
      }
      continue;
    }
    expand_codes(slice, expanded);
    const uint32_t groups = count / kCoding.group;
    SlicePrefetcher prefetcher(slice.data + slice.kBytes, slice.kBytes,
                               groups * ceil_div(product.tokens, kPrefillShape.tokens));
    for_token_groups<kPrefillShape>(product.tokens, [&]<Shape S>(size_t token) {
      multiply_expanded<kCoding, S>(expanded, groups, inputs + token * stride, stride,
                                    product.sums + token * tiles::kPanelRows, prefetcher);
    });
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA
