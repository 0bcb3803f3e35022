#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * (code - 128). Codes are unsigned because HVX and x86 multiply unsigned by signed bytes.
struct Q8_0 : PlainScales {
  static constexpr Layout kLayout = {.type = Type::kQ8_0, .halves = {0, 1}, .low = {2, 8, 32}, .zero = 128};
};

}  // namespace hexatile::tiles
