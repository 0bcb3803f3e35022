#pragma once

#include "kernels/hvx/dot.h"

namespace hexatile::kernels::hvx {

// For formats with blocks of 32: each pair of tiles is an integer dot product, scaled and added as floats.
template <class Format, uint32_t kTokens>
class TileDot {
  static constexpr const tiles::Layout& kLayout = Format::kLayout;
  static constexpr int16_t kStart = -Codes<Format>::kZero;

 public:
  static constexpr TileRecipe kRecipe = {.low_start = kStart,
                                         .high_start = Codes<Format>::kMixed ? 17 * kStart : kStart,
                                         .float_scale = kLayout.has_exponent,
                                         .total = kLayout.has_offset};

  [[gnu::noinline]] static void multiply(const PanelProduct& product) {
    TileDot dot(product);
    const uint32_t blocks = product.inputs / tiles::kTileInputs;
    if constexpr (kLayout.has_exponent) {
#pragma clang loop unroll(disable) pipeline(disable)
      for (uint32_t pair = 0; pair < blocks / 2; ++pair) dot.template add_exponent_blocks<2>();
      if (blocks % 2 != 0) dot.template add_exponent_blocks<1>();
    } else {
#pragma clang loop unroll(disable) pipeline(disable)
      for (uint32_t block = 0; block < blocks; ++block) dot.add_block();
    }
    unrolled<kTokens>([&](uint32_t token) {
      // An exponent's bits, read as a float's, are twice its scale.
      const int32_t unit = kLayout.has_exponent
                               ? std::bit_cast<int32_t>(0.5F)
                               : load_scalar<int32_t>(prepared_token(product, token) +
                                                      quantised_unit_offset(product.total_inputs));
      add_sums(product, token, converted(dot.sums_[token]), unit, kHighShift<Format>);
    });
  }

 private:
  explicit TileDot(const PanelProduct& product) : block_(product.panel) {
    unrolled<kTokens>([&](uint32_t token) {
      sums_[token] = qfloat_zeros();
      values_[token] = prepared_token(product, token) + product.first_input;
      facts_[token] =
          prepared_token(product, token) + facts_offset(product.total_inputs) + product.first_input / 2;
    });
  }

  TileFacts facts(uint32_t token) const { return load_scalar<TileFacts>(facts_[token]); }

  void advance() {
    block_ += kLayout.block_bytes();
    unrolled<kTokens>([&](uint32_t token) {
      values_[token] += tiles::kTileInputs;
      facts_[token] += sizeof(TileFacts);
    });
  }

  [[gnu::always_inline]] std::array<Vectors, kTokens> dot_products(const std::byte* tile) const {
    std::array<Vectors, kTokens> dots;
    unrolled<tiles::kTileGroups>([&](uint32_t group) {
      const Vectors codes = Codes<Format>::read(tile, group);
      unrolled<kTokens>([&](uint32_t token) {
        const int32_t values = load_paired_word(values_[token], group);
        if (group != 0) {
          dots[token] = add_dots(dots[token], codes, values);
        } else if (kStart != 0) {
          const Vectors start = {Q6_V_vsplat_R(load_paired_word(facts_[token], 0)),
                                 Q6_V_vsplat_R(load_paired_word(facts_[token], 1))};
          dots[token] = add_dots(start, codes, values);
        } else {
          dots[token] = first_dots(codes, values);
        }
      });
    });
    unrolled<kTokens>([&](uint32_t token) { dots[token] = floats_from(separated<Format>(dots[token])); });
    return dots;
  }

  [[gnu::always_inline]] void add_block() {
    const auto dots = dot_products(block_ + kLayout.low_plane(0));
    const Vector scales = load_half_plane(block_);
    unrolled<kTokens>([&](uint32_t token) {
      sums_[token] += products(dots[token], times_halves(scales, facts(token).scale));
    });
    if constexpr (kLayout.has_offset) {
      constexpr int32_t kWeights = float_to_half(1) | float_to_half(1 << kHighShift<Format>) << 16;
      const Vectors offsets = times_halves(load_half_plane(block_ + kLayout.half_plane(1)), kWeights);
      unrolled<kTokens>([&](uint32_t token) {
        const Vector total = Q6_V_vsplat_R(facts(token).total);
        sums_[token] += products(offsets, {total, total});
      });
    }
    advance();
  }

  // Two neighbouring blocks keep their exponents in one vector.
  template <uint32_t kBlocks>
  [[gnu::always_inline]] void add_exponent_blocks() {
    const Pair exponents = Q6_Wuh_vunpack_Vub(raw::load_around(block_ + kLayout.exponent_plane(0)));
    unrolled<kBlocks>([&](uint32_t block) {
      const Vector upper_halves = Q6_Vh_vasl_VhR(block == 0 ? Q6_V_lo_W(exponents) : Q6_V_hi_W(exponents), 7);
      const Pair powers = Q6_W_vshuff_VVR(upper_halves, Q6_V_vzero(), -2);
      const auto dots = dot_products(block_ + kLayout.low_plane(0, block));
      unrolled<kTokens>([&](uint32_t token) {
        const Vector scale = Q6_V_vsplat_R(facts(token).scale);
        sums_[token] += products(dots[token],
                                 converted(products({Q6_V_lo_W(powers), Q6_V_hi_W(powers)}, {scale, scale})));
      });
      advance();
    });
  }

  const std::byte* block_;
  std::array<const std::byte*, kTokens> values_;
  std::array<const std::byte*, kTokens> facts_;
  std::array<BothTiles<Qf32>, kTokens> sums_;
};

}  // namespace hexatile::kernels::hvx
