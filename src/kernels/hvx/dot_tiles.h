#pragma once

#include "kernels/hvx/dot.h"

namespace hexatile::kernels::hvx {

// For formats with blocks of 32: each pair of tiles is an integer dot product, scaled and added as floats.
template <class Format, uint32_t kTokens>
class TileDot {
  static constexpr const tiles::Layout& kLayout = Format::kLayout;
  static constexpr int16_t kStart = -Codes<Format>::kZero;

 public:
  static constexpr BlockInfoFormat kInfoFormat = {.low_start = kStart,
                                                  .high_start = Codes<Format>::kMixed ? 17 * kStart : kStart,
                                                  .float_scale = kLayout.has_exponent,
                                                  .total = kLayout.has_offset};

  [[gnu::noinline]] static void multiply(const PanelProduct& product) {
    TileDot dot(product);
    const uint32_t blocks = product.inputs / tiles::kTileInputs;
    repeat(blocks / kStepBlocks, [&] { dot.template add_blocks<kStepBlocks>(); });
    if (blocks % kStepBlocks != 0) dot.template add_blocks<1>();
    if (kOverlapped) dot.add_pending();
    unrolled<kTokens>([&](uint32_t token) {
      // An exponent's bits, read as a float's, are twice its scale. So MXFP4's exponent 0 (weights below
      // 2^-124) counts as zero. Exponent 255, which the MX specification makes NaN, is not supported.
      const int32_t token_scale =
          kLayout.has_exponent ? std::bit_cast<int32_t>(0.5F) : quantised_token_scale(product, token);
      add_sums(product, token, converted(dot.sums_[token]), token_scale, kHighShift<Format>);
    });
  }

 private:
  using PerToken = std::array<Vectors, kTokens>;

  // Two neighbouring blocks keep their exponents in one vector.
  static constexpr uint32_t kStepBlocks = kLayout.has_exponent ? 2 : 1;

  // A block's float work is a chain of long latencies. With few tokens, only the next block's integer work
  // can fill them. The compiler's own pipelining would do this too, but it copies qfloats.
  static constexpr bool kOverlapped = kTokens * kStepBlocks <= 2;  // more would spill registers

  explicit TileDot(const PanelProduct& product) : block_(product.panel) {
    unrolled<kTokens>([&](uint32_t token) {
      sums_[token] = qfloat_zeros();
      tokens_[token] = QuantisedToken(product, token);
    });
  }

  [[gnu::always_inline]] void take_dot_products(const std::byte* tile) {
    unrolled<tiles::kTileGroups>([&](uint32_t group) {
      const Vectors codes = Codes<Format>::read(tile, group);
      unrolled<kTokens>([&](uint32_t token) {
        const QuantisedToken& from = tokens_[token];
        if (group == 0)
          dots_[token] = {
              Q6_V_vsplat_R(from.info_word(kLowStartWord)),
              Q6_V_vsplat_R(from.info_word(Codes<Format>::kMixed ? kHighStartWord : kLowStartWord))};
        dots_[token] = group == 0 && kStart == 0 ? first_dots(codes, from.values(group))
                                                 : add_dots(dots_[token], codes, from.values(group));
      });
    });
  }

  [[gnu::always_inline]] void take_scales(uint32_t block) {
    if constexpr (kLayout.has_exponent) {
      const Pair both = Q6_Wuh_vunpack_Vub(raw::load_around(block_ + kLayout.exponent_plane(block)));
      const Vector upper_halves = Q6_Vh_vasl_VhR(block == 0 ? Q6_V_lo_W(both) : Q6_V_hi_W(both), 7);
      const Pair powers = Q6_W_vshuff_VVR(upper_halves, Q6_V_vzero(), -2);
      unrolled<kTokens>([&](uint32_t token) {
        const Vector scale = Q6_V_vsplat_R(tokens_[token].info_word(kScaleWord));
        scales_[token] = converted(products({Q6_V_lo_W(powers), Q6_V_hi_W(powers)}, {scale, scale}));
      });
    } else {
      const Vector halves = load_half_plane(block_);
      unrolled<kTokens>([&](uint32_t token) {
        scales_[token] = times_halves(halves, tokens_[token].info_word(kScaleWord));
      });
    }
  }

  [[gnu::always_inline]] void add_offsets() {
    constexpr int32_t kWeights = float_to_half(1) | float_to_half(1 << kHighShift<Format>) << 16;
    const Vectors offsets = times_halves(load_half_plane(block_ + kLayout.half_plane(1)), kWeights);
    unrolled<kTokens>([&](uint32_t token) {
      const Vector total = Q6_V_vsplat_R(tokens_[token].info_word(kTotalWord));
      sums_[token] += products(offsets, {total, total});
    });
  }

  [[gnu::always_inline]] void add_pending() {
    unrolled<kTokens>([&](uint32_t token) {
      sums_[token] += products(floats_from(separated<Format>(dots_[token])), scales_[token]);
    });
  }

  template <uint32_t kBlocks>
  [[gnu::always_inline]] void add_blocks() {
    unrolled<kBlocks>([&](uint32_t block) {
      if (kOverlapped) add_pending();
      take_dot_products(block_ + kLayout.low_plane(0, block));
      take_scales(block);
      if (!kOverlapped) add_pending();
      if constexpr (kLayout.has_offset) add_offsets();
      block_ += kLayout.block_bytes();
      unrolled<kTokens>([&](uint32_t token) { tokens_[token].advance(tiles::kTileInputs); });
    });
  }

  const std::byte* block_;
  std::array<QuantisedToken, kTokens> tokens_;
  PerToken dots_{};  // with scales_, the block that is yet to be added
  PerToken scales_{};
  std::array<BothTiles<Qf32>, kTokens> sums_;
};

}  // namespace hexatile::kernels::hvx
