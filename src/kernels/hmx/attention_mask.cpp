// The mask: its summary by groups of cells, and its effect on tiles of scores.
#include "kernels/hmx/attention.h"

namespace hexatile::kernels::hvx {
namespace {

// The mask of one group, as the vector of a pair of rows.
class GroupMask {
 public:
  GroupMask(const TileMask& mask, uint32_t group)
      : data_(mask.data != nullptr ? mask.data + group * kGroupCells * 2 : kNoMask),
        offsets_(mask.offsets),
        bytes_(2 * min_of(kGroupCells, mask.cells - group * kGroupCells)),
        inside_(first_bytes(2 * bytes_)) {}

  [[gnu::always_inline]] Vector operator()(uint32_t pair) const {
    const Pair both = Q6_W_vshuff_VVR(of_row(2 * pair + 1), of_row(2 * pair), -2);
    return Q6_V_vmux_QVV(inside_, Q6_V_lo_W(both), splat_half(kHiddenHalf));
  }

 private:
  alignas(kVectorBytes) static constexpr std::byte kNoMask[kVectorBytes] = {};

  Vector of_row(uint32_t row) const { return raw::load_bytes(data_ + offsets_[row], bytes_); }

  const std::byte* data_;
  const uint32_t* offsets_;
  uint32_t bytes_;
  Predicate inside_;
};

Vector hide(Vector scores, Vector mask) {
  return Q6_V_vmux_QVV(Q6_Q_vcmp_eq_VhVh(mask, splat_half(kHiddenHalf)), mask,
                       Q6_Vuh_vmin_VuhVuh(scores, splat_half(kLowestHalf)));
}

// Applies a mask that holds only zeros and minus infinities.
[[gnu::noinline]] void attention_hide(const GroupMask mask, uint32_t rows, std::byte* __restrict scores) {
  for (uint32_t pair = 0; pair < rows / 2; pair += kBatchPairs) {
#pragma GCC unroll 4
    for (uint32_t i = 0; i < kBatchPairs; ++i, scores += kVectorBytes)
      raw::store(scores, hide(raw::load(scores), mask(pair + i)));
  }
}

// Applies a soft cap or any other mask, in FP32.
void adjust(const TileTask& task, const GroupMask& mask, const float* slopes, std::byte* scores) {
  const float cap = task.shape->cap;
  const Floats inverse_cap = reciprocal(splat(cap != 0 ? cap : 1));
  const auto widen = [](Vector halves) {
    const Qf32Pair wide = qf32_mul_hf(halves, splat_half(half_power_of_two(0)));
    return std::array<Floats, 2>{Floats{to_sf(wide.even)}, Floats{to_sf(wide.odd)}};
  };
  for (uint32_t pair = 0; pair < task.table->rows / 2; ++pair, scores += kVectorBytes) {
    const Vector masks = mask(pair);
    const Vector products = raw::load(scores);
    // HMX cannot centre these products, since the mask may be what makes a score large.
    if (cap == 0) {
      const Predicate hidden = Q6_Q_vcmp_eq_VhVh(masks, splat_half(kHiddenHalf));
      flag_overflow(task.overflow_flag, Q6_V_vand_QnV(hidden, half_magnitudes(products)),
                    half_power_of_two(7));
    }
    auto wide = widen(products);
    const auto biases = widen(masks);
    const auto centres = widen(task.centred ? raw::load(task.shifts + pair * kVectorBytes) : Q6_V_vzero());
#pragma GCC unroll 2
    for (uint32_t i = 0; i < 2; ++i) {
      if (cap != 0) wide[i] = tanh(wide[i] * inverse_cap) * splat(cap);
      if (task.mask.biased != 0) wide[i] = mul_add(biases[i], splat(slopes[2 * pair + i]), wide[i]);
      wide[i] = clamp(wide[i] - centres[i], -65504, 65504);
    }
    const Qf32Pair adjusted{qf32_add(wide[0].vector, Q6_V_vzero()), qf32_add(wide[1].vector, Q6_V_vzero())};
    raw::store(scores, hide(to_hf(adjusted), masks));
  }
}

}  // namespace

// Each half of a vector is one group.
MaskSummary summarise_groups(const std::byte* mask, uint32_t stride, uint32_t tokens, uint32_t cells) {
  const Vector hidden = splat_half(kHiddenHalf);
  MaskBits bits(Q6_V_vmux_QVV(first_bytes(kVectorBytes / 2), Q6_V_vsplat_R(1), Q6_V_vsplat_R(2)), 2);
  for (uint32_t offset = 0; offset < 2 * cells; offset += kVectorBytes) {
    const uint32_t bytes = min_of(kVectorBytes, 2 * cells - offset);
    Vector visible = Q6_V_vzero();
    Vector masked = Q6_V_vzero();
    Vector biased = Q6_V_vzero();
    for (uint32_t token = 0; token < tokens; ++token) {
      const Vector values =
          Q6_V_vmux_QVV(first_bytes(bytes), raw::load_bytes(mask + token * stride + offset, bytes), hidden);
      const Vector unhidden = Q6_V_vxor_VV(values, hidden);
      visible = Q6_V_vor_VV(visible, unhidden);
      masked = Q6_V_vor_VV(masked, values);
      biased = Q6_V_vor_VV(biased, Q6_Vuh_vmin_VuhVuh(values, unhidden));
    }
    bits.add(visible, masked, biased);
  }
  return bits.summary();
}

void mask_scores(const TileTask& task, const TileMask& mask) {
  const bool in_fp32 = masks_in_fp32(task);
  const uint32_t visible = task.mask.visible;
  for (uint32_t left = in_fp32 ? visible : visible & task.mask.masked; left != 0; left &= left - 1) {
    const uint32_t group = __builtin_ctz(left);
    std::byte* scores = task.scores + __builtin_popcount(visible & ((1U << group) - 1)) * kHalfTileBytes;
    in_fp32 ? adjust(task, {mask, group}, mask.slopes, scores)
            : attention_hide({mask, group}, task.table->rows, scores);
  }
}

}  // namespace hexatile::kernels::hvx
