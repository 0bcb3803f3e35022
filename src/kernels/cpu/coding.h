#pragma once

#include <cstdint>

#include "kernels/simd.h"
#include "tiles/layout.h"

namespace hexatile::kernels::HEXATILE_ISA {

// A lane holds four consecutive inputs of one row. Taking one such vector from every row is a step.
inline constexpr uint32_t kStepInputs = tiles::kLaneInputs;
using Codes = uint8_t __attribute__((vector_size(4 * kLanes)));

// How a format's bytes stand for weights: weight = scale * (code - zero_point) + bias, where `group`
// consecutive inputs of a row share the scale and the bias. Formats that agree in this share their inner
// loop.
struct Coding {
  uint32_t bits;  // of a code; unsigned, except that 8-bit codes are signed where kSignedCodes
  uint32_t zero_point;
  uint32_t group;
  bool has_bias;

  constexpr uint32_t steps() const { return group / kStepInputs; }
  constexpr uint32_t tile_groups() const { return tiles::kTileInputs / group; }
  // All that the layout of prepared tokens depends on. Formats that agree in it share some code.
  constexpr Coding grouping() const { return {8, 1, group, has_bias}; }
};

// The sums that an inner loop keeps in registers: a strip of rows, kLanes to a vector, for some tokens, or
// for as many pairs if the instruction takes pairs.
struct Shape {
  uint32_t vectors;
  uint32_t tokens;
};

inline constexpr uint32_t kSliceTiles = tiles::kSliceInputs / tiles::kTileInputs;
inline constexpr uint32_t kPanelVectors = tiles::kPanelRows / kLanes;

// Vectors alternate between a panel's two tiles, which share their bytes. So a strip that starts at an
// even vector has its rows at row_of(first) + row_of(0), row_of(first) + row_of(1), ...
constexpr uint32_t row_of(uint32_t vector) { return vector / 2 * kLanes + vector % 2 * tiles::kTileRows; }

inline constexpr uint32_t kLineBytes = 64;

// Forces unrolling, so that arrays indexed by the counter live in registers.
#define HEXATILE_UNROLL _Pragma("GCC unroll 16")
#define HEXATILE_ROLLED _Pragma("GCC unroll 1")

using Shorts = uint16_t __attribute__((vector_size(4 * kLanes)));

struct Prefetching {
  uint32_t kib;
  uint32_t streams;
  int level;  // the cache to fill: 1 or 2
};

}  // namespace hexatile::kernels::HEXATILE_ISA
