#pragma once

#include "tiles/formats/iq4_nl.h"
#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * (scale - 32) * IQ4_NL's level. Scale i is nibble i of the word, below bit pair i of the
// second half.
struct IQ4_XS {
  static constexpr Layout kLayout = {.type = Type::kIQ4_XS,
                                     .halves = {0, 2},
                                     .words = {4, 1},
                                     .low = {8, 4, 16},
                                     .codebook = IQ4_NL::kLayout.codebook};

  static constexpr Affine affine(const Header& header, uint32_t index) {
    const uint32_t low = (header.words[0] >> (4 * index)) & 15U;
    const uint32_t high = (header.halves[1] >> (2 * index)) & 3U;
    return {header.half(0) * static_cast<float>(static_cast<int32_t>(low | high << 4) - 32)};
  }
};

}  // namespace hexatile::tiles
