#pragma once

#include "kernels/hmx/scaling.h"
#include "platform/hmx.h"
#include "tiles/formats/floats.h"

// Float panels to HMX's weight tiles.
namespace hexatile::kernels::hvx {

// Pads a slice to whole tiles with zeros. Returns how many word planes it then has.
inline uint32_t pad_float_slice(Type type, std::byte* panel, uint32_t inputs) {
  const uint32_t planes = row_bytes(type, round_up(inputs, tiles::kTileInputs)) / 4;
  std::byte* next = panel + row_bytes(type, inputs) / 4 * tiles::kWordPlaneBytes;
  if (row_bytes(type, inputs) % 4 != 0) {
    const Pair words = Q6_Wuw_vunpack_Vuh(raw::load(next));
    raw::store(next, Q6_V_lo_W(words));
    raw::store(next + kVectorBytes, Q6_V_hi_W(words));
    next += tiles::kWordPlaneBytes;
  }
  for (; next != panel + planes * tiles::kWordPlaneBytes; next += kVectorBytes)
    raw::store(next, Q6_V_vzero());
  return planes;
}

template <Type kType>
Scaling float_row_scaling(const std::byte* rows, uint32_t planes) {
  Vector largest = Q6_V_vzero();
#pragma clang loop unroll_count(4)
  for (uint32_t plane = 0; plane < planes; ++plane) {
    const Vector values = raw::load(rows + plane * tiles::kWordPlaneBytes);
    largest = kType == Type::kF32 ? larger_float_magnitude(largest, values)
                                  : larger_half_magnitude(largest, values);
  }
  if (kType == Type::kF32) return scaling_for(largest);
  largest = Q6_Vh_vmax_VhVh(Q6_Vh_vshuffe_VhVh(largest, largest), Q6_Vh_vshuffo_VhVh(largest, largest));
  if (kType == Type::kBF16) return scaling_for(largest);
  return half_scaling_for(to_sf(qf32_mul_hf(largest, splat_half(1)).even));
}

// Four inputs of 32 rows, as two vectors of a tile.
template <Type kType>
void expand_float_group(const std::byte* group, Vector scale, std::byte* out) {
  const auto plane = [&](uint32_t index) { return raw::load(group + index * tiles::kWordPlaneBytes); };
  const auto halves = [&](Vector even, Vector odd) { return scaled_halves(even, scale, odd, scale); };
  const Vector first = plane(0);
  const Vector second = plane(1);
  if constexpr (kType == Type::kF32) {
    const Vector fourth = plane(3);
    raw::store(out, halves(first, plane(2)));
    raw::store(out + kVectorBytes, halves(second, fourth));
  } else if constexpr (kType == Type::kBF16) {
    const Vector zero = Q6_V_vzero();
    raw::store(out, halves(Q6_Vh_vshuffe_VhVh(first, zero), Q6_Vh_vshuffe_VhVh(second, zero)));
    raw::store(out + kVectorBytes, halves(Q6_Vh_vshuffo_VhVh(first, zero), Q6_Vh_vshuffo_VhVh(second, zero)));
  } else {
    raw::store(out, rounded_product(Q6_Vh_vshuffe_VhVh(second, first), scale));
    raw::store(out + kVectorBytes, rounded_product(Q6_Vh_vshuffo_VhVh(second, first), scale));
  }
}

template <class Format>
[[gnu::flatten]] void expand_floats(const Expansion& expansion) {
  constexpr uint32_t kGroupPlanes = row_bytes(Format::kType, tiles::kLaneInputs) / 4;
  const uint32_t planes = pad_float_slice(Format::kType, expansion.panel, expansion.inputs);
  std::byte* out = expansion.tiles;
#pragma clang loop unroll(disable)
  for (uint32_t half = 0; half < 2; ++half) {
    const std::byte* rows = expansion.panel + half * kVectorBytes;
    const Scaling scaling = float_row_scaling<Format::kType>(rows, planes);
    raw::store(expansion.factors + half * kVectorBytes, scaling.factor);
#pragma clang loop unroll(disable) pipeline(disable)
    for (uint32_t plane = 0; plane < planes; plane += kGroupPlanes, out += 2 * kVectorBytes) {
      expand_float_group<Format::kType>(rows + plane * tiles::kWordPlaneBytes, scaling.scale, out);
    }
  }
}

}  // namespace hexatile::kernels::hvx
