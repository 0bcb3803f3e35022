#pragma once

#include <algorithm>
#include <utility>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/traverse.h"
#include "kernels/matmul.h"
#include "tiles/formats/floats.h"

// Float weights times FP32 tokens. As with quantised ones, a few tokens read the panel itself and more
// share a piece of it that was expanded, here to an F32 panel.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr uint32_t kPieceInputs = 64;

inline void copy_floats(const float* values, uint32_t inputs, std::byte* prepared) {
  __builtin_memcpy(prepared, values, inputs * sizeof(float));
}

template <class Format>
inline constexpr uint32_t kWordInputs = 4 / sizeof(typename Format::Bits);

// Input `part` of each of kLanes words.
template <class Format>
inline Floats read_weights(const std::byte* from, uint32_t part) {
  const auto words = tiles::read<Ints>(from);
  if constexpr (Format::kType == Type::kF32) {
    return from_bits(words);
  } else if constexpr (Format::kType == Type::kBF16) {
    return from_bits(part == 0 ? shift_left(words, 16) : words & splat_int(-0x10000));
  } else {
    using Pairs = uint16_t __attribute__((vector_size(4 * kLanes)));
    const auto pairs = std::bit_cast<Pairs>(words);
    const Pairs sorted = [&]<size_t... kLane>(std::index_sequence<kLane...>) {
      return __builtin_shufflevector(pairs, pairs, (2 * kLane)..., (2 * kLane + 1)...);
    }(std::make_index_sequence<kLanes>());
    uint16_t halves[2 * kLanes];
    __builtin_memcpy(halves, &sorted, sizeof(halves));
    return load_halves(halves + part * kLanes);
  }
}

// The first `words` planes of a panel, which may still be in memory.
template <class Format, Shape S, bool kFromMemory>
[[gnu::noinline]] void multiply_words(const std::byte* planes, uint32_t words, const float* inputs,
                                      size_t stride, float* sums) {
  HEXATILE_ROLLED for (size_t row = 0; row < tiles::kPanelRows; row += S.vectors * kLanes) {
    Floats totals[S.tokens][S.vectors];
    const auto for_each_total = [&](const auto& work) {
      HEXATILE_UNROLL for (size_t token = 0; token < S.tokens; ++token) {
        HEXATILE_UNROLL for (size_t vector = 0; vector < S.vectors; ++vector) work(token, vector);
      }
    };
    const auto sum = [&](size_t token, size_t vector) {
      return sums + token * tiles::kPanelRows + row + vector * kLanes;
    };
    for_each_total([&](size_t token, size_t vector) { totals[token][vector] = Floats{}; });
    for (size_t word = 0; word < words; ++word) {
      const std::byte* strip = planes + word * tiles::kWordPlaneBytes + 4 * row;
      if constexpr (kFromMemory) {
        constexpr uint32_t kStripBytes = S.vectors * sizeof(Floats);
        Streams<kStripBytes>(planes + 4 * row * words + word * kStripBytes).prefetch(0, 1);
      }
      HEXATILE_UNROLL for (uint32_t part = 0; part < kWordInputs<Format>; ++part) {
        for_each_total([&](size_t token, size_t vector) {
          const Floats input = splat(inputs[token * stride + word * kWordInputs<Format> + part]);
          const Floats weights = read_weights<Format>(strip + vector * sizeof(Floats), part);
          totals[token][vector] = mul_add(weights, input, totals[token][vector]);
        });
      }
    }
    for_each_total([&](size_t token, size_t vector) {
      store(sum(token, vector), load(sum(token, vector)) + totals[token][vector]);
    });
  }
}

template <class Format>
void expand_words(const std::byte* planes, uint32_t words, Floats (*__restrict out)[kPanelVectors]) {
  for (size_t word = 0; word < words; ++word) {
    HEXATILE_UNROLL for (size_t vector = 0; vector < kPanelVectors; ++vector) {
      HEXATILE_UNROLL for (uint32_t part = 0; part < kWordInputs<Format>; ++part) {
        out[word * kWordInputs<Format> + part][vector] =
            read_weights<Format>(planes + word * tiles::kWordPlaneBytes + vector * sizeof(Floats), part);
      }
    }
  }
}

template <class Format>
void add_odd_input(const PanelProduct& product, const float* inputs, size_t stride) {
  const uint32_t last = product.inputs - 1;
  for (uint32_t row = 0; row < tiles::kPanelRows; ++row) {
    const std::byte* bits = product.panel + tiles::float_place(Format::kType, product.inputs, row, last);
    const float weight = Format::decode(tiles::read<typename Format::Bits>(bits));
    HEXATILE_ROLLED for (size_t token = 0; token < product.tokens; ++token) {
      product.sums[token * tiles::kPanelRows + row] += weight * inputs[token * stride + last];
    }
  }
}

template <class Format>
void multiply_floats(const PanelProduct& product) {
  constexpr Shape kDirectShape = {.vectors = std::min(kPanelVectors, 8U), .tokens = 1};
  constexpr uint32_t kPieceBytes = tiles::panel_bytes(Format::kType, kPieceInputs);
  const float* inputs = reinterpret_cast<const float*>(product.prepared) + product.first_input;
  const size_t stride = product.prepared_stride / sizeof(float);
  alignas(kLineBytes) Floats expanded[kPieceInputs][kPanelVectors];
  for (uint32_t input = 0; input < product.inputs; input += kPieceInputs) {
    const std::byte* planes = product.panel + tiles::panel_bytes(Format::kType, input);
    const uint32_t words = std::min(kPieceInputs, product.inputs - input) / kWordInputs<Format>;
    if (product.tokens == 1) {
      multiply_words<Format, kDirectShape, true>(planes, words, inputs + input, 0, product.sums);
      continue;
    }
    expand_words<Format>(planes, words, expanded);
    Lookahead lookahead(planes + kPieceBytes, kPieceBytes, ceil_div(product.tokens, kFloatShape.tokens));
    for_token_groups<kFloatShape>(product.tokens, [&]<Shape S>(size_t token) {
      lookahead.advance();
      multiply_words<tiles::F32, S, false>(reinterpret_cast<const std::byte*>(expanded),
                                           words * kWordInputs<Format>, inputs + token * stride + input,
                                           stride, product.sums + token * tiles::kPanelRows);
    });
  }
  if (product.inputs % kWordInputs<Format> != 0) add_odd_input<Format>(product, inputs, stride);
}

}  // namespace hexatile::kernels::HEXATILE_ISA
