#include "tiles/formats.h"
#include "tiles/tiles.h"

namespace hexatile::tiles {
namespace {

template <class Format>
Header header_in_row(const std::byte* block) {
  constexpr const Layout& kLayout = Format::kLayout;
  Header header;
  __builtin_memcpy(header.halves.data(), block + kLayout.halves.at, 2 * kLayout.halves.count);
  __builtin_memcpy(header.words.data(), block + kLayout.words.at, 4 * kLayout.words.count);
  if (kLayout.has_exponent) header.exponent = read<uint8_t>(block);
  return header;
}

// The field's bits of input first + i, where `first` is a multiple of 16 and i is less.
template <BitField kField>
uint32_t bits_in_row(const std::byte* block, uint32_t first, uint32_t i) {
  if constexpr (kField.width == 0) {
    return 0;
  } else if constexpr (kField.run == 1) {
    return (read<uint32_t>(block + kField.at) >> (first + i)) & 1U;
  } else {
    const BitPlace place = kField.place(first);
    const uint32_t byte = read<uint8_t>(block + place.byte + i);
    return kField.width == 8 ? byte ^ 0x80U : (byte >> place.shift) & ((1U << kField.width) - 1);
  }
}

template <Quantised Format>
void decode_block(const std::byte* __restrict block, float* __restrict out) {
  constexpr const Layout& kLayout = Format::kLayout;
  const Header header = header_in_row<Format>(block);
  for (uint32_t first = 0; first < kLayout.block_inputs(); first += 16) {
    const Affine affine = Format::affine(header, first / kLayout.scale_inputs);
    for (uint32_t i = 0; i < 16; ++i) {
      const uint32_t code = bits_in_row<Format::kLayout.low>(block, first, i) |
                            bits_in_row<Format::kLayout.high>(block, first, i) << kLayout.low.width;
      const float scaled = affine.scale * static_cast<float>(kLayout.level(code));
      out[first + i] = kLayout.has_offset ? scaled + affine.offset : scaled;
    }
  }
}

template <class Format>
void decode_block(const std::byte* block, float* out) {
  *out = Format::decode(read<typename Format::Bits>(block));
}

template <class Format>
void decode(const std::byte* row, uint32_t count, float* out) {
  constexpr TypeInfo kInfo = info(type_of<Format>());
  for (uint32_t first = 0; first < count; first += kInfo.block_values, row += kInfo.block_bytes) {
    decode_block<Format>(row, out + first);
  }
}

using Decoder = void (*)(const std::byte*, uint32_t, float*);
constexpr auto kDecoders = AllFormats::table<Decoder>([]<class Format>(Format) { return decode<Format>; });

}  // namespace

void decode_row(Type type, const std::byte* row, uint32_t count, float* out) {
  kDecoders[static_cast<uint8_t>(type)](row, count, out);
}

}  // namespace hexatile::tiles
