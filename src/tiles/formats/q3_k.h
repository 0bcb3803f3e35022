#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * (scale - 32) * (code - 4), with sixteen 6-bit scales in three words.
struct Q3_K {
  static constexpr Layout kLayout = {.type = Type::kQ3_K,
                                     .halves = {108, 1},
                                     .words = {96, 3},
                                     .low = {32, 2, 32},
                                     .high = {0, 1, 32},
                                     .scale_inputs = 16,
                                     .zero = 4};

  static constexpr Affine affine(const Header& header, uint32_t index) {
    const uint32_t low = (header.byte(index % 8) >> (4 * (index / 8))) & 15U;
    const uint32_t high = (header.byte(8 + index % 4) >> (2 * (index / 4))) & 3U;
    return {header.half(0) * static_cast<float>(static_cast<int32_t>(low | high << 4) - 32)};
  }
};

}  // namespace hexatile::tiles
