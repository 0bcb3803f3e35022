#pragma once

#include "kernels/generic/attention.h"
#include "kernels/hvx/dot.h"

// For a loop that keeps qfloats in registers. LLVM's software pipeliner would copy them, and a copy of a
// qfloat register loses bits.
#ifdef __hexagon__
#define HEXATILE_NO_PIPELINING _Pragma("clang loop pipeline(disable) unroll(disable)")
#else
#define HEXATILE_NO_PIPELINING
#endif

// Reads staged cells of F16, Q8_0 or Q4_0 as vectors of 16-bit pairs, the form that HMX's weight tiles and
// HVX's dot products both take. F16 stays halves; quants become integers, to be multiplied by their scale.
namespace hexatile::kernels::hvx {

inline constexpr uint32_t kPartValues = 32;  // a block of quants, or as many halves

inline Vector splat_half(uint16_t bits) { return Q6_Vh_vsplat_R(bits); }
inline Vector half_magnitudes(Vector halves) { return Q6_V_vand_VV(halves, splat_half(0x7FFF)); }
inline Vector finite_halves(Vector halves) {
  return Q6_V_vand_QnV(Q6_Q_vcmp_gt_VhVh(half_magnitudes(halves), splat_half(0x7BFF)), halves);
}
// Each byte's low nibble, less Q4_0's offset.
inline Vector signed_nibbles(Vector bytes) {
  return Q6_Vb_vsub_VbVb(Q6_V_vand_VV(bytes, Q6_Vb_vsplat_R(15)), Q6_Vb_vsplat_R(8));
}

// The zero is hidden from the compiler, so that it computes each one afresh and does not copy a qfloat.
inline Qf32 qfloat_zero() {
  Vector zero = Q6_V_vzero();
#ifdef __hexagon__
  asm volatile("" : "+v"(zero));
#endif
  return qf32_add(zero, zero);
}

constexpr uint16_t half_power_of_two(int32_t exponent) {
  return static_cast<uint16_t>((15 + exponent) << 10);
}

// 2^(score - floor - 15) as halves, within 0.4%, and exactly zero from the floor down. Floors are whole, and
// given both as halves and in steps of 1/256. Both they and the scores must be below 128 in magnitude.
// Using the steps directly as a half's bits gives a result that is too high by 1024 * (1 + f - 2^f), for the
// fraction f. That is close to f * (1 - f) * (320 + 64 * f).
[[gnu::always_inline]] inline Vector half_weights(Vector scores, Vector floors, Vector floor_steps) {
  const Vector times_256 = Q6_Vh_vadd_VhVh(max_hf(scores, floors), splat_half(8 << 10));
  const Vector steps = Q6_Vh_vsub_VhVh(int_from_hf(times_256), floor_steps);
  const Vector minus_f = Q6_Vh_vdmpy_VubRb(steps, 0x00800080);
  const Vector inner = Q6_Vh_vsub_VhVh(splat_half(256), Q6_Vh_vasr_VhR(minus_f, 9));
  const Vector outer = Q6_Vh_vadd_VhVh(Q6_Vh_vmpy_VhVh_s1_rnd_sat(inner, minus_f), splat_half(320));
  return Q6_Vh_vaslacc_VhVhR(Q6_Vh_vmpy_VhVh_s1_rnd_sat(outer, minus_f), steps, 2);
}

constexpr uint32_t part_bytes(Type type) { return type == Type::kF16 ? 64 : type == Type::kQ8_0 ? 34 : 18; }

template <Type Format>
struct FormatTag {};

template <class Body>
void with_format(Type type, Body body) {
  if (type == Type::kF16) return body(FormatTag<Type::kF16>{});
  if (type == Type::kQ8_0) return body(FormatTag<Type::kQ8_0>{});
  body(FormatTag<Type::kQ4_0>{});
}

// Builds a MaskSummary. Every lane collects a bit for each vector, so lanes are combined only at the end.
class MaskBits {
 public:
  MaskBits(Vector first_bits, int32_t bits_per_vector) : bit_(first_bits), step_(bits_per_vector) {}

  // Each argument is non-zero where that holds.
  void add(Vector visible, Vector masked, Vector biased) {
    const auto note = [&](Vector& bits, Vector values) {
      bits = Q6_Vw_condacc_QVwVw(Q6_Q_vcmp_gt_VuwVuw(values, Q6_V_vzero()), bits, bit_);
    };
    note(visible_, visible);
    note(masked_, masked);
    note(biased_, biased);
    bit_ = Q6_Vw_vasl_VwR(bit_, step_);
  }
  MaskSummary summary() const { return {or_of_lanes(visible_), or_of_lanes(masked_), or_of_lanes(biased_)}; }

 private:
  static uint32_t or_of_lanes(Vector words) {
#pragma GCC unroll 5
    for (int32_t bytes = 64; bytes >= 4; bytes /= 2) words = Q6_V_vor_VV(words, Q6_V_vror_VR(words, bytes));
    return Q6_R_vextract_VR(words, 0);
  }

  Vector visible_ = Q6_V_vzero();
  Vector masked_ = Q6_V_vzero();
  Vector biased_ = Q6_V_vzero();
  Vector bit_;
  int32_t step_;
};

// Reads a vector of each cell in turn.
template <bool Aligned>
struct CellReader {
  const std::byte* cell;
  uint32_t stride;

  [[gnu::always_inline]] Vector operator()() {
    const Vector vector = Aligned ? raw::load(cell) : load_unaligned(cell);
    cell += stride;
    return vector;
  }
  // A scheduling barrier for loops that are packed by hand. It keeps each step of the pointer beside its
  // load.
  [[gnu::always_inline]] void end_packet() { cell = opaque(cell); }
};
inline bool are_aligned(const std::byte* cell, uint32_t stride) {
  return (offset_in_vector(cell) | stride % kVectorBytes) == 0;
}

// Fills `count` staged cells up to 32 with zeros. Staging leaves room for that.
void pad_cells(const std::byte* cells, uint32_t stride, uint32_t count);
// Transposes some vectors of each of 32 cells: vector w of `columns` gets word w of each.
void transpose_vectors(const std::byte* cells, uint32_t stride, uint32_t vectors, std::byte* columns);
// Pads and transposes all of a block's 32 cells from `first` on.
void transpose_cells(const CacheBlock& block, uint32_t first, std::byte* columns);

// The scale at byte `offset` of each transposed cell, in the low half of its lane. Zero if not finite.
inline Vector scales_at(const std::byte* columns, uint32_t offset) {
  const Vector words = raw::load(columns + offset / 4 * kVectorBytes);
  return finite_halves(Q6_V_vand_VV(Q6_Vuw_vlsr_VuwR(words, offset % 4 * 8), Q6_V_vsplat_R(0xFFFF)));
}

// Gives two vectors for each i: a lane is a cell, with its values 4i and 4i + 1, then 4i + 2 and 4i + 3.
template <Type Format>
class KeyPairs {
 public:
  // For the values from byte `offset` of the transposed cells: a whole head of F16, or one block of quants.
  KeyPairs(const std::byte* columns, uint32_t offset)
      : words_(columns + (offset + kSkip) / 4 * kVectorBytes) {
    // Every other block's quants start in the middle of a word.
    const bool split = (offset + kSkip) % 4 != 0;
    from_next_ = Q6_Q_vcmp_eq_VhVh(Q6_V_vsplat_R(split ? 0x0000FFFF : 0), splat_half(0xFFFF));
    rotation_ = Q6_V_vsplat_R(split ? 16 : 0);
  }

  [[gnu::always_inline]] Pair operator()(uint32_t i) const {
    if constexpr (Format == Type::kF16) {
      return Q6_W_vcombine_VV(word(2 * i + 1), word(2 * i));
    } else {
      const uint32_t w = Format == Type::kQ8_0 ? i : i % 4;
      Vector quants = Q6_Vuw_vrotr_VuwVuw(Q6_V_vmux_QVV(from_next_, word(w + 1), word(w)), rotation_);
      if constexpr (Format == Type::kQ4_0)
        quants = signed_nibbles(i < 4 ? quants : Q6_Vuh_vlsr_VuhR(quants, 4));
      const Pair wide = Q6_Wh_vsxt_Vb(quants);
      return Q6_Wh_vshuffoe_VhVh(Q6_V_hi_W(wide), Q6_V_lo_W(wide));
    }
  }

 private:
  static constexpr uint32_t kSkip = Format == Type::kF16 ? 0 : 2;

  Vector word(uint32_t w) const { return raw::load(words_ + w * kVectorBytes); }

  const std::byte* words_;
  Predicate from_next_;
  Vector rotation_;
};

// A lane is one of the 32 values of a part, in two cells. Halves that are not finite become zero.
template <Type Format>
[[gnu::always_inline]] inline Vector value_pairs(const std::byte* first, const std::byte* second) {
  if constexpr (Format == Type::kF16) {
    return finite_halves(Q6_V_lo_W(Q6_W_vshuff_VVR(load_unaligned(second), load_unaligned(first), -2)));
  } else {
    Vector quants = Q6_V_lo_W(Q6_W_vshuff_VVR(load_unaligned(second + 2), load_unaligned(first + 2), -1));
    if constexpr (Format == Type::kQ4_0) {
      quants = signed_nibbles(Q6_V_lo_W(Q6_W_vshuff_VVR(Q6_Vuh_vlsr_VuhR(quants, 4), quants, 32)));
    }
    return Q6_V_lo_W(Q6_Wh_vunpack_Vb(quants));
  }
}

}  // namespace hexatile::kernels::hvx
