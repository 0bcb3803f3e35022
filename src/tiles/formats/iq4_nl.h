#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * kLevels[code]
struct IQ4_NL : PlainScales {
  static constexpr std::array<int8_t, 16> kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                     1,    13,   25,  38,  53,  69,  89,  113};
  static constexpr Layout kLayout = {.type = Type::kIQ4_NL,
                                     .halves = {0, 1},
                                     .low = {2, 4, 16},
                                     .codebook = {kLevels.data(), kLevels.size()}};
};

}  // namespace hexatile::tiles
