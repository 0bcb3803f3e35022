#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * code + m
struct Q5_1 : PlainScales {
  static constexpr Layout kLayout = {
      .type = Type::kQ5_1, .halves = {0, 2}, .low = {8, 4, 16}, .high = {4, 1, 1}, .has_offset = true};
};

}  // namespace hexatile::tiles
