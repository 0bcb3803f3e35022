#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * code + m
struct Q5_1 {
  static constexpr Layout kLayout = {
      .type = Type::kQ5_1, .halves = {0, 2}, .low = {8, 4, 16}, .high = {4, 1, 1}, .has_offset = true};

  static constexpr Affine affine(const Header& header, uint32_t /*index*/) {
    return {header.half(0), header.half(1)};
  }
};

}  // namespace hexatile::tiles
