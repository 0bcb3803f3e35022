#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "kernels/cpu/inputs.h"
#include "kernels/cpu/isa.h"
#include "tiles/formats.h"

// Reads codes and scales from a panel, for kLanes rows at a time. Codes follow from a format's layout. Only
// a format that packs its scales needs a function here: the vector form of its affine().
namespace hexatile::kernels::HEXATILE_ISA {

template <class Format>
constexpr Coding coding_of() {
  constexpr const tiles::Layout& kLayout = Format::kLayout;
  Coding coding = {kLayout.low.width + kLayout.high.width, static_cast<uint32_t>(kLayout.zero),
                   kLayout.scale_inputs, kLayout.has_offset};
  if (kLayout.has_codebook()) {
    const auto [least, most] =
        std::ranges::minmax(std::span(kLayout.codebook.levels, kLayout.codebook.entries));
    coding.bits = kSignedDot ? 8 : std::bit_width(static_cast<uint32_t>(most - least));
    coding.zero_point = static_cast<uint32_t>(-least);
  }
  if (coding.bits == 8) coding.zero_point = kSignedCodes ? 0 : 128;
  return coding;
}

// The bits that a plane holds for one step, moved up to bit `to`. `row` is below 32, and `upper` adds 32.
template <uint32_t kWidth>
inline Codes read_plane(const std::byte* plane, uint32_t step, uint32_t row, uint32_t upper, uint32_t to) {
  const tiles::BitPlace place = tiles::place_in_plane(kWidth, upper * tiles::kTileRows, step * kStepInputs);
  const auto bytes = tiles::read<Codes>(plane + size_t{4} * row + place.byte);
  const Codes moved = place.shift >= to ? bytes >> (place.shift - to) : bytes << (to - place.shift);
  return moved & static_cast<uint8_t>(((1U << kWidth) - 1) << to);
}

template <class Format>
inline Codes read_codes(const std::byte* low_plane, uint32_t step, uint32_t row, uint32_t upper) {
  constexpr const tiles::Layout& kLayout = Format::kLayout;
  constexpr uint32_t kLow = kLayout.low.width;
  Codes codes = read_plane<kLow>(low_plane, step, row, upper, 0);
  if constexpr (kLayout.high.width != 0) {
    codes |= read_plane<kLayout.high.width>(low_plane + tiles::plane_bytes(kLow), step, row, upper, kLow);
  }
  if constexpr (kLayout.has_codebook()) {
    static constexpr auto kTable = [] {
      std::array<int8_t, 16> table{};
      for (uint32_t code = 0; code < Format::kLayout.codebook.entries; ++code)
        table[code] = static_cast<int8_t>(Format::kLayout.level(code) + coding_of<Format>().zero_point);
      return table;
    }();
    return look_up(kTable.data(), codes);
  }
  return kLow == 8 && kSignedCodes ? codes ^ 0x80 : codes;
}

inline Ints bit_field(Ints words, uint32_t first, uint32_t count) {
  return shift_right(words, static_cast<int>(first)) & splat_int((1 << count) - 1);
}

// As tiles::Header, for the rows from `row` on. The half that scales a bias is divided by offset_factor().
template <class Format>
struct Headers {
  Floats halves[2];
  Ints words[4];
  Ints extra;  // an exponent, or IQ4_XS's second 16-bit field

  // `index` is the block's in its slice.
  Headers(const std::byte* block, uint32_t index, size_t row) {
    constexpr const tiles::Layout& kLayout = Format::kLayout;
    HEXATILE_UNROLL for (uint32_t i = 0; i != kLayout.halves.count; ++i) {
      const std::byte* from = block + kLayout.half_plane(i) + 2 * row;
      halves[i] = load_halves(reinterpret_cast<const uint16_t*>(from));
      extra = __builtin_convertvector(tiles::read<Halves>(from), Ints);
    }
    if (kLayout.has_offset) halves[1] *= splat(1 / offset_factor(kLayout.scale_inputs));
    HEXATILE_UNROLL for (uint32_t i = 0; i != kLayout.words.count; ++i) {
      words[i] = tiles::read<Ints>(block + kLayout.word_plane(i) + 4 * row);
    }
    if (kLayout.has_exponent) {
      extra = bit_field(
          load_bytes(reinterpret_cast<const int8_t*>(block + kLayout.exponent_plane(index) + row)), 0, 8);
    }
  }

  Ints bits(uint32_t byte, uint32_t first, uint32_t count) const {
    return bit_field(words[byte / 4], 8 * (byte % 4) + first, count);
  }
};

struct Affines {
  Floats scale;
  Floats bias{};
};

template <class Format>
  requires(Format::kLayout.words.count == 0 && !Format::kLayout.has_exponent)
inline Affines affines(const Headers<Format>& headers, uint32_t /*group*/) {
  return {headers.halves[0], Format::kLayout.has_offset ? headers.halves[1] : Floats{}};
}

inline Affines affines(const Headers<tiles::MXFP4>& headers, uint32_t /*group*/) {
  const Ints exponent = headers.extra;
  const Floats subnormal = from_bits(shift_left(exponent + splat_int(1), 21));
  return {
      select(greater(splat_int(2), exponent), subnormal, from_bits(shift_left(exponent - splat_int(1), 23)))};
}

inline Affines affines(const Headers<tiles::Q2_K>& headers, uint32_t group) {
  return {headers.halves[0] * to_floats(headers.bits(group, 0, 4)),
          -headers.halves[1] * to_floats(headers.bits(group, 4, 4))};
}

inline Floats centred_six_bits(Ints low, Ints high) {
  return to_floats((low | shift_left(high, 4)) - splat_int(32));
}

inline Affines affines(const Headers<tiles::Q3_K>& headers, uint32_t group) {
  return {headers.halves[0] * centred_six_bits(headers.bits(group % 8, 4 * (group / 8), 4),
                                               headers.bits(8 + group % 4, 2 * (group / 4), 2))};
}

inline Affines affines(const Headers<tiles::IQ4_XS>& headers, uint32_t group) {
  return {headers.halves[0] * centred_six_bits(bit_field(headers.words[0], 4 * group, 4),
                                               bit_field(headers.extra, 2 * group, 2))};
}

template <class Format>
  requires(Format::kLayout.type == Type::kQ4_K || Format::kLayout.type == Type::kQ5_K)
inline Affines affines(const Headers<Format>& headers, uint32_t group) {
  const auto six_bits = [&](uint32_t word) {
    // Groups 4 to 7 are put together four at a time, and the compiler shares that among them.
    const Ints later = (shift_right(headers.words[2], static_cast<int>(4 * word)) & splat_int(0x0F0F0F0F)) |
                       (shift_right(headers.words[word], 2) & splat_int(0x30303030));
    return to_floats(bit_field(group < 4 ? headers.words[word] : later, 8 * (group % 4), 6));
  };
  return {headers.halves[0] * six_bits(0), -headers.halves[1] * six_bits(1)};
}

inline Affines affines(const Headers<tiles::Q6_K>& headers, uint32_t group) {
  const Ints top = shift_left(headers.words[group / 4], static_cast<int>(24 - 8 * (group % 4)));
  return {headers.halves[0] * to_floats(shift_right(top, 24))};
}

}  // namespace hexatile::kernels::HEXATILE_ISA
