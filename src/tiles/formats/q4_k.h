#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// value = d * scale * code - dmin * min, with eight 6-bit scales and mins in three words. Word 0 has
// scales 0-3 and word 1 mins 0-3, a byte each. The top two bits of those bytes are the top of scales and
// mins 4-7, whose low bits are the low and high nibbles of word 2.
struct Q4_K {
  static constexpr Layout kLayout = {
      .type = Type::kQ4_K, .halves = {0, 2}, .words = {4, 3}, .low = {16, 4, 32}, .has_offset = true};

  static constexpr Affine affine(const Header& header, uint32_t index) {
    const auto six_bits = [&](uint32_t word) {
      const uint32_t first = header.byte(4 * word + index % 4);
      if (index < 4) return static_cast<float>(first & 63U);
      return static_cast<float>(((header.byte(4 + index) >> (4 * word)) & 15U) | (first >> 6 << 4));
    };
    return {header.half(0) * six_bits(0), -header.half(1) * six_bits(1)};
  }
};

}  // namespace hexatile::tiles
