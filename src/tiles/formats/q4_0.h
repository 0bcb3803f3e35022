#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * (code - 8)
struct Q4_0 : PlainScales {
  static constexpr Layout kLayout = {.type = Type::kQ4_0, .halves = {0, 1}, .low = {2, 4, 16}, .zero = 8};
};

}  // namespace hexatile::tiles
