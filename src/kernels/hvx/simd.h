#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "platform/hvx.h"

// The interface of kernels/portable/simd.h on HVX. No qfloat value outlives the operation that made it.
namespace hexatile::kernels::hvx {

// HVX kernels see platform/hvx.h too. Its loads and stores are raw::load and so on.
using namespace ::hexatile::hvx;
namespace raw = ::hexatile::hvx;

inline constexpr uint32_t kLanes = 32;

struct Floats {
  Vector vector;
};
struct Ints {
  Vector vector;
};
struct Mask {
  Predicate predicate;
};

inline Floats operator+(Floats a, Floats b) { return {add_sf(a.vector, b.vector)}; }
inline Floats operator-(Floats a, Floats b) { return {sub_sf(a.vector, b.vector)}; }
inline Floats operator*(Floats a, Floats b) { return {mul_sf(a.vector, b.vector)}; }
inline Floats& operator+=(Floats& a, Floats b) { return a = a + b; }
inline Floats& operator*=(Floats& a, Floats b) { return a = a * b; }
inline Floats mul_add(Floats a, Floats b, Floats c) { return {mul_add_sf(a.vector, b.vector, c.vector)}; }

inline Ints operator+(Ints a, Ints b) { return {Q6_Vw_vadd_VwVw(a.vector, b.vector)}; }
inline Ints operator-(Ints a, Ints b) { return {Q6_Vw_vsub_VwVw(a.vector, b.vector)}; }
inline Ints operator&(Ints a, Ints b) { return {Q6_V_vand_VV(a.vector, b.vector)}; }
inline Ints operator|(Ints a, Ints b) { return {Q6_V_vor_VV(a.vector, b.vector)}; }
inline Ints operator^(Ints a, Ints b) { return {Q6_V_vxor_VV(a.vector, b.vector)}; }

inline Ints splat_int(int32_t value) { return {Q6_V_vsplat_R(value)}; }
inline Floats splat(float value) { return {Q6_V_vsplat_R(std::bit_cast<int32_t>(value))}; }

inline Ints bits_of(Floats value) { return {value.vector}; }
inline Floats from_bits(Ints bits) { return {bits.vector}; }
inline Floats to_floats(Ints value) { return {sf_from_int(value.vector)}; }
inline Ints truncate(Floats value) { return {int_from_sf(value.vector)}; }
inline Ints shift_left(Ints value, int bits) { return {Q6_Vw_vasl_VwR(value.vector, bits)}; }
inline Ints shift_right(Ints value, int bits) { return {Q6_Vw_vasr_VwR(value.vector, bits)}; }

inline Mask greater(Floats a, Floats b) { return {greater_sf(a.vector, b.vector)}; }
inline Mask greater(Ints a, Ints b) { return {Q6_Q_vcmp_gt_VwVw(a.vector, b.vector)}; }
inline Floats select(Mask mask, Floats yes, Floats no) {
  return {Q6_V_vmux_QVV(mask.predicate, yes.vector, no.vector)};
}
inline Ints select(Mask mask, Ints yes, Ints no) {
  return {Q6_V_vmux_QVV(mask.predicate, yes.vector, no.vector)};
}
inline Floats max(Floats a, Floats b) { return {max_sf(a.vector, b.vector)}; }
inline Floats min(Floats a, Floats b) { return {min_sf(a.vector, b.vector)}; }
inline Ints max(Ints a, Ints b) { return {Q6_Vw_vmax_VwVw(a.vector, b.vector)}; }
inline Ints min(Ints a, Ints b) { return {Q6_Vw_vmin_VwVw(a.vector, b.vector)}; }
inline Mask first_lanes(uint32_t count) {
  return {count < kLanes ? Q6_Q_vsetq_R(static_cast<int32_t>(4 * count)) : first_bytes(kVectorBytes)};
}

inline Floats load(const float* from) { return {load_unaligned(from)}; }
inline void store(float* to, Floats value) { store_unaligned(to, value.vector); }
inline Floats load_aligned(const float* from) { return {raw::load(from)}; }
inline void store_aligned(float* to, Floats value) { raw::store(to, value.vector); }
inline Floats load_first(const float* from, uint32_t count) {
  if (count == kLanes) return load(from);
  return {Q6_V_vand_QV(first_bytes(4 * count), raw::load_bytes(from, 4 * count))};
}
inline void store_first(float* to, Floats value, uint32_t count) {
  if (count == kLanes) return store(to, value);
  raw::store_bytes(to, value.vector, 4 * count);
}

// Halves, one in the low bits of each lane. In integers, since qfloat is not exact.
inline Floats widen_halves(Ints halves) {
  const Ints magnitude = halves & splat_int(0x7FFF);
  const Ints rebias =
      select(greater(magnitude, splat_int(0x7BFF)), splat_int(224 << 23), splat_int(112 << 23));
  const Ints subnormal = max(bits_of(to_floats(magnitude)) - splat_int(24 << 23), splat_int(0));
  const Ints wide =
      select(greater(magnitude, splat_int(0x3FF)), shift_left(magnitude, 13) + rebias, subnormal);
  return from_bits(wide | shift_left(halves ^ magnitude, 16));
}
// Only one shift fits a packet, so masks do what they can.
inline Ints narrow_magnitudes(Floats value) {
  const Ints magnitude = bits_of(value) & splat_int(INT32_MAX);
  const Ints exponent = min(magnitude & splat_int(0x7F800000), splat_int(113 << 23));
  const Ints rebiased = magnitude - exponent + splat_int(1 << 23);
  // All but the last of the bits that are rounded away.
  const Vector dropped = min(splat_int(125) - shift_right(exponent, 23), splat_int(30)).vector;
  const Vector twice = Q6_Vw_vasr_VwVw(rebiased.vector, dropped);
  const Predicate is_exact = Q6_Q_vcmp_eq_VwVw(Q6_Vw_vasl_VwVw(twice, dropped), rebiased.vector);
  // A tie goes to the even neighbour.
  const Vector up = Q6_V_vmux_QVV(
      is_exact, Q6_Vw_vavg_VwVw(Q6_V_vand_VV(twice, Q6_V_vsplat_R(2)), Q6_V_vzero()), Q6_V_vsplat_R(1));
  const Ints limit = select(greater(magnitude, splat_int(0x7F800000)), splat_int(0x7E00), splat_int(0x7C00));
  return min(Ints{Q6_Vw_vavg_VwVw(twice, up)}, limit);
}
inline Ints narrow_to_halves(Floats value) {
  return narrow_magnitudes(value) | (shift_right(bits_of(value), 16) & splat_int(0x8000));
}

inline Floats load_halves(const uint16_t* from, uint32_t count = kLanes) {
  Vector halves = raw::load_bytes(from, 2 * count);
  if (count != kLanes) halves = Q6_V_vand_QV(first_bytes(2 * count), halves);
  return widen_halves({Q6_V_lo_W(Q6_Wuw_vunpack_Vuh(halves))});
}
inline void store_halves(uint16_t* to, Floats value, uint32_t count = kLanes) {
  raw::store_bytes(to, Q6_Vh_vdeal_Vh(narrow_to_halves(value).vector), 2 * count);
}

// 64 values as BF16. Ties round away from zero. A positive NaN is kept from rounding up into the sign.
inline Vector to_bfloats(Floats first, Floats second) {
  const auto safe = [](Floats value) { return min(bits_of(value), splat_int(0x7FFF0000)).vector; };
  return Q6_Vh_vdeal_Vh(Q6_Vuh_vround_VuwVuw_sat(safe(second), safe(first)));
}

inline Ints load_bytes(const int8_t* from) {
  return {Q6_V_lo_W(Q6_Ww_vunpack_Vh(Q6_V_lo_W(Q6_Wh_vunpack_Vb(raw::load_bytes(from, kLanes)))))};
}
inline void store_bytes(int8_t* to, Ints value) {
  raw::store_bytes(to, Q6_Vb_vdeale_VbVb(value.vector, value.vector), kLanes);
}

// The first guess is within 5.1%, and each of Newton's steps squares the error.
inline Floats reciprocal(Floats value) {
  const Floats negated = from_bits(bits_of(value) ^ splat_int(INT32_MIN));
  Floats estimate = from_bits(splat_int(0x7EF311C7) - bits_of(value));
  estimate = estimate * mul_add(negated, estimate, splat(2));
  estimate = estimate * mul_add(negated, estimate, splat(2));
  return mul_add(estimate, mul_add(negated, estimate, splat(1)), estimate);
}

template <size_t kCount>
[[gnu::always_inline]] inline Floats sum_of_products(const std::array<Floats, kCount>& a,
                                                     const std::array<Floats, kCount>& b) {
  // A binary tree, with its leaves first.
  std::array<Qf32, 2 * kCount - 1> sums;
#pragma GCC unroll 16
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = i < kCount ? qf32_mul(a[i].vector, b[i].vector)
                         : qf32_add(sums[2 * (i - kCount)], sums[2 * (i - kCount) + 1]);
  }
  return {to_sf(sums.back())};
}

// a * b * c, which is cheapest if c stays the same in a loop.
inline Floats product(Floats a, Floats b, Floats c) {
  return {to_sf(qf32_mul(qf32_mul(a.vector, b.vector), qf32_mul(c.vector, splat(1).vector)))};
}

inline std::array<Floats, 2> zip(Floats a, Floats b) {
  const Pair both = Q6_W_vshuff_VVR(b.vector, a.vector, -4);
  return {{{Q6_V_lo_W(both)}, {Q6_V_hi_W(both)}}};
}
inline std::array<Floats, 2> unzip(Floats a, Floats b) {
  const Pair both = Q6_W_vdeal_VVR(b.vector, a.vector, -4);
  return {{{Q6_V_lo_W(both)}, {Q6_V_hi_W(both)}}};
}

// Each byte has the offset of its word.
inline Vector word_offsets() {
  struct alignas(kVectorBytes) Offsets {
    uint8_t of_word[kVectorBytes];
    constexpr Offsets() : of_word() {
      for (uint32_t byte = 0; byte < kVectorBytes; ++byte) of_word[byte] = byte & ~3U;
    }
  };
  static constexpr Offsets kOffsets;
  return raw::load(&kOffsets);
}

// Copies a vector's words to all its lanes, one after another.
class WordBroadcast {
 public:
  explicit WordBroadcast(uint32_t first = 0) : word_(Q6_Vb_vsplat_R(static_cast<int32_t>(4 * first))) {}

  Vector operator()(Vector words) const { return Q6_V_vdelta_VV(words, Q6_V_vxor_VV(lanes_, word_)); }
  Floats operator()(Floats words) const { return {(*this)(words.vector)}; }
  void next() { word_ = Q6_Vb_vadd_VbVb(word_, Q6_Vb_vsplat_R(4)); }

 private:
  Vector lanes_ = word_offsets();
  Vector word_;
};

inline Floats swap_lanes(Floats value, uint32_t distance) {
  return {Q6_V_vdelta_VV(value.vector, Q6_Vb_vsplat_R(static_cast<int32_t>(4 * distance)))};
}
inline Floats sum_lanes(Floats value) {
#pragma GCC unroll 5
  for (int32_t bytes = 64; bytes >= 4; bytes /= 2) value += Floats{Q6_V_vror_VR(value.vector, bytes)};
  return value;
}
inline Floats max_lanes(Floats value) {
#pragma GCC unroll 5
  for (int32_t bytes = 64; bytes >= 4; bytes /= 2) value = max(value, {Q6_V_vror_VR(value.vector, bytes)});
  return value;
}
inline float first_lane(Floats value) { return std::bit_cast<float>(Q6_R_vextract_VR(value.vector, 0)); }

}  // namespace hexatile::kernels::hvx
