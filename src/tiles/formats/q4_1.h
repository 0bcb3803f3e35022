#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * code + m
struct Q4_1 : PlainScales {
  static constexpr Layout kLayout = {
      .type = Type::kQ4_1, .halves = {0, 2}, .low = {4, 4, 16}, .has_offset = true};
};

}  // namespace hexatile::tiles
