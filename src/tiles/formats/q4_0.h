#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * (code - 8)
struct Q4_0 {
  static constexpr Layout kLayout = {.type = Type::kQ4_0, .halves = {0, 1}, .low = {2, 4, 16}, .zero = 8};

  static constexpr Affine affine(const Header& header, uint32_t /*index*/) { return {header.half(0)}; }
};

}  // namespace hexatile::tiles
