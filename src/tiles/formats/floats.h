#pragma once

#include "tiles/layout.h"

namespace hexatile::tiles {

// A float panel is word planes alone: word w of row r is at 256 * w + 4 * r. So a lane holds two
// consecutive 16-bit inputs, as in the weight tiles of HMX. An odd last input is a half plane.
constexpr uint32_t float_place(Type type, uint32_t inputs, uint32_t row, uint32_t input) {
  const uint32_t byte = row_bytes(type, input);
  const bool alone = byte / 4 == row_bytes(type, inputs) / 4;
  return kWordPlaneBytes * (byte / 4) + (alone ? 2 * row : 4 * row + byte % 4);
}

struct F32 {
  using Bits = float;
  static constexpr Type kType = Type::kF32;

  static constexpr float decode(Bits bits) { return bits; }
  static constexpr Bits encode(float value) { return value; }
};

struct F16 {
  using Bits = uint16_t;
  static constexpr Type kType = Type::kF16;

  static constexpr float decode(Bits bits) { return half_to_float(bits); }
  static constexpr Bits encode(float value) { return float_to_half(value); }
};

struct BF16 {
  using Bits = uint16_t;
  static constexpr Type kType = Type::kBF16;

  static constexpr float decode(Bits bits) { return bfloat_to_float(bits); }
  static constexpr Bits encode(float value) { return float_to_bfloat(value); }
};

}  // namespace hexatile::tiles
