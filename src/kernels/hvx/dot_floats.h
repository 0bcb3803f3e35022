#pragma once

#include <type_traits>

#include "kernels/hvx/dot.h"

namespace hexatile::kernels::hvx {

// For F32, F16 and BF16. F16 is multiplied by halves, exactly; the others by floats.
template <class Format, uint32_t kTokens>
class FloatDot {
 public:
  static constexpr bool kHalves = std::is_same_v<Format, tiles::F16>;

  [[gnu::noinline]] static void multiply(const PanelProduct& product) {
    FloatDot dot(product);
    const uint32_t bytes = row_bytes(Format::kType, product.inputs);
    const uint32_t planes = bytes / sizeof(uint32_t);
    repeat(planes / kStepPlanes, [&] { dot.template add_planes<kStepPlanes>(); });
    repeat(planes % kStepPlanes, [&] { dot.template add_planes<1>(); });
    if (bytes % sizeof(uint32_t) != 0) {
      const Pair padded = Q6_Wuw_vunpack_Vuh(raw::load(dot.plane_));
      dot.add_plane({Q6_V_lo_W(padded), Q6_V_hi_W(padded)});
    }
    unrolled<kTokens>([&](uint32_t token) {
      const std::byte* token_scale =
          prepared_token(product, token) + (kHalves ? halves_token_scale_offset(product.total_inputs) : 0);
      add_sums(product, token, converted(dot.sums_[token]),
               kHalves ? load_scalar<int32_t>(token_scale) : std::bit_cast<int32_t>(1.0F));
    });
  }

 private:
  static constexpr uint32_t kPlaneInputs = sizeof(uint32_t) / sizeof(typename Format::Bits);
  static constexpr uint32_t kValueBytes = kHalves ? sizeof(uint16_t) : sizeof(float);
  static constexpr uint32_t kStepPlanes = 16 / kPlaneInputs / kTokens;

  explicit FloatDot(const PanelProduct& product) : plane_(product.panel) {
    unrolled<kTokens>([&](uint32_t token) {
      sums_[token] = qfloat_zeros();
      values_[token] = prepared_token(product, token) + kValueBytes * product.first_input;
    });
  }

  Vector next_word(uint32_t token) {
    const Vector word = Q6_V_vsplat_R(load_scalar<int32_t>(values_[token]));
    values_[token] += sizeof(int32_t);
    return word;
  }

  [[gnu::always_inline]] void add_floats(const Vectors& weights) {
    unrolled<kTokens>([&](uint32_t token) {
      const Vector value = next_word(token);
      sums_[token] += products(weights, {value, value});
    });
  }

  [[gnu::always_inline]] void add_plane(const Vectors& words) {
    if constexpr (kHalves) {
      unrolled<kTokens>([&](uint32_t token) {
        const Vector values = next_word(token);
        const BothTiles<Qf32Pair> both = {qf32_mul_hf(words.low, values), qf32_mul_hf(words.high, values)};
        sums_[token] += {both.low.even, both.high.even};
        sums_[token] += {both.low.odd, both.high.odd};
      });
    } else if constexpr (kPlaneInputs == 2) {
      const Vector zero = Q6_V_vzero();
      add_floats({Q6_Vh_vshuffe_VhVh(words.low, zero), Q6_Vh_vshuffe_VhVh(words.high, zero)});
      add_floats({Q6_Vh_vshuffo_VhVh(words.low, zero), Q6_Vh_vshuffo_VhVh(words.high, zero)});
    } else {
      add_floats(words);
    }
  }

  template <uint32_t kPlanes>
  [[gnu::always_inline]] void add_planes() {
    unrolled<kPlanes>(
        [&](uint32_t plane) { add_plane(load_word_plane(plane_ + plane * tiles::kWordPlaneBytes)); });
    plane_ += kPlanes * tiles::kWordPlaneBytes;
  }

  const std::byte* plane_;
  std::array<const std::byte*, kTokens> values_;
  std::array<BothTiles<Qf32>, kTokens> sums_;
};

}  // namespace hexatile::kernels::hvx
