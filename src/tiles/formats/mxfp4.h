#pragma once

#include <bit>

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = 2^(exponent - 128) * kLevels[code]. The levels are twice those of FP4, to make them whole.
struct MXFP4 {
  static constexpr std::array<int8_t, 16> kLevels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  static constexpr Layout kLayout = {.type = Type::kMXFP4,
                                     .has_exponent = true,
                                     .low = {1, 4, 16},
                                     .codebook = {kLevels.data(), kLevels.size()}};

  static constexpr Affine affine(const Header& header, uint32_t /*index*/) {
    const uint32_t exponent = header.exponent;
    return {std::bit_cast<float>(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23)};
  }
};

}  // namespace hexatile::tiles
