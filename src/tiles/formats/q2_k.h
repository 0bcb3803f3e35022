#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * scale * code - dmin * min. Byte i of the words has scale i in its low nibble, min i in its
// high.
struct Q2_K {
  static constexpr Layout kLayout = {.type = Type::kQ2_K,
                                     .halves = {80, 2},
                                     .words = {0, 4},
                                     .low = {16, 2, 32},
                                     .scale_inputs = 16,
                                     .has_offset = true};

  static constexpr Affine affine(const Header& header, uint32_t index) {
    const uint32_t both = header.byte(index);
    return {header.half(0) * static_cast<float>(both & 15U), -header.half(1) * static_cast<float>(both >> 4)};
  }
};

}  // namespace hexatile::tiles
