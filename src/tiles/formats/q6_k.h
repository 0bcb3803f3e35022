#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * scale * (code - 32). The words are sixteen signed bytes of scale.
struct Q6_K {
  static constexpr Layout kLayout = {.type = Type::kQ6_K,
                                     .halves = {208, 1},
                                     .words = {192, 4},
                                     .low = {0, 4, 64},
                                     .high = {128, 2, 32},
                                     .scale_inputs = 16,
                                     .zero = 32};

  static constexpr Affine affine(const Header& header, uint32_t index) {
    return {header.half(0) * static_cast<float>(static_cast<int8_t>(header.byte(index)))};
  }
};

}  // namespace hexatile::tiles
