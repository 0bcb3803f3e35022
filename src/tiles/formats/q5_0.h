#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * (code - 16)
struct Q5_0 : PlainScales {
  static constexpr Layout kLayout = {
      .type = Type::kQ5_0, .halves = {0, 1}, .low = {6, 4, 16}, .high = {2, 1, 1}, .zero = 16};
};

}  // namespace hexatile::tiles
