#pragma once

#include "tiles/formats/q4_k.h"
#include "tiles/layout.h"

namespace hexatile::tiles {

// Q4_K with a fifth bit.
struct Q5_K {
  static constexpr Layout kLayout = {.type = Type::kQ5_K,
                                     .halves = {0, 2},
                                     .words = {4, 3},
                                     .low = {48, 4, 32},
                                     .high = {16, 1, 32},
                                     .has_offset = true};

  static constexpr Affine affine(const Header& header, uint32_t index) { return Q4_K::affine(header, index); }
};

}  // namespace hexatile::tiles
