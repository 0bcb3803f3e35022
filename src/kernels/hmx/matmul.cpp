#include "kernels/hmx/expand_floats.h"
#include "kernels/hmx/expand_quantised.h"
#include "kernels/hmx/glu.h"
#include "kernels/hmx/kernels.h"
#include "platform/hexagon/hmx.h"
#include "tiles/formats.h"

namespace hexatile::kernels::hvx {
namespace {

// Zeroes the rest of a token's last tile, and finds its scale.
Scaling token_scaling(float* values, uint32_t inputs) {
  const uint32_t last = round_down(inputs - 1, kLanes);
  raw::store(values + last, Q6_V_vand_QV(first_bytes(4 * (inputs - last)), raw::load(values + last)));
  Vector largest = Q6_V_vzero();
#pragma clang loop unroll_count(4)
  for (uint32_t i = 0; i <= last; i += kLanes)
    largest = larger_float_magnitude(largest, raw::load(values + i));
  return scaling_for(max_lanes({largest}).vector);
}

// Controls of the two butterfly networks that put each four lanes in the order 0, 2, 1, 3.
alignas(kVectorBytes) constexpr std::array<uint32_t, 2 * kLanes> kReorder = [] {
  std::array<uint32_t, 2 * kLanes> controls{};
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    controls[kLanes + lane] = (lane & 2) != 0 ? 0x04040404 : 0;
    controls[lane] = controls[kLanes + lane] | ((lane & 1) != 0 ? 0x08080808 : 0);
  }
  return controls;
}();

void prepare_token_pair(const TokenPair& pair) {
  const auto [even, odd] = pair.values;
  const Scaling even_scaling = token_scaling(even, pair.inputs);
  const Scaling odd_scaling = token_scaling(odd, pair.inputs);
  raw::store(pair.factors, even_scaling.factor);
  raw::store(pair.factors + kVectorBytes, odd_scaling.factor);
  const Vector first_control = raw::load(kReorder.data());
  const Vector second_control = raw::load(&kReorder[kLanes]);
  std::byte* __restrict out = pair.tiles;
  const uint32_t tiles = ceil_div(pair.inputs, kLanes);
  for (uint32_t i = 0; i < tiles; ++i) {
    const Vector halves = scaled_halves(raw::load(even + i * kLanes), even_scaling.scale,
                                        raw::load(odd + i * kLanes), odd_scaling.scale);
    raw::store(out + i * hmx::kTileBytes,
               Q6_V_vdelta_VV(Q6_V_vrdelta_VV(halves, first_control), second_control));
  }
}

void multiply_on_hmx(const HmxProduct& product) {
  hmx::load_bias(product.bias_block);
  std::byte* out = product.out;
  for (uint32_t tile = 0; tile < product.token_tiles; ++tile) {
    for (uint32_t half = 0; half < 2; ++half, out += hmx::kTileBytes) {
      hmx::clear();
      hmx::multiply(product.activations + tile * product.activation_stride,
                    product.weights + half * product.input_tiles * hmx::kTileBytes, product.input_tiles);
      hmx::store(out);
    }
  }
}

// Reads out 32 rows of every token.
template <bool kBias, bool kAccumulate>
void read_out_rows(const Readout& readout, uint32_t half, Vector bias) {
  const Vector row_factors = raw::load(readout.row_factors + half * kVectorBytes);
  const Vector sum_factor = splat_half(1 << -kSumScaleExponent);
  const std::byte* tiles = readout.tiles + half * hmx::kTileBytes;
  const std::byte* token_factors = readout.token_factors;
  float* sums = readout.sums + half * kLanes;
  const auto restore = [&](Qf32 scaled, uint32_t token) {
    Qf32 sum = qf32_mul(scaled, qf32_mul(row_factors, raw::load(token_factors + token * kVectorBytes)));
    if (kBias) sum = qf32_add(sum, bias);
    if (kAccumulate) sum = qf32_add(sum, raw::load(sums + token * tiles::kPanelRows));
    return to_sf(sum);
  };
  const uint32_t pairs = ceil_div(readout.tokens, 2);
#pragma clang loop unroll(disable) pipeline(disable)
  for (uint32_t pair = 0; pair < pairs; ++pair) {
    const Qf32Pair scaled =
        qf32_mul_hf(raw::load(tiles + pair / 16 * hmx::kTileBytes + pair * kVectorBytes), sum_factor);
    const Vector even = restore(scaled.even, 2 * pair);
    const Vector odd = restore(scaled.odd, 2 * pair + 1);
    raw::store(sums + 2 * pair * tiles::kPanelRows, even);
    raw::store(sums + (2 * pair + 1) * tiles::kPanelRows, odd);
  }
}

void read_out_sums(const Readout& readout) {
  for (uint32_t half = 0; half < 2; ++half) {
    const uint32_t first = half * kLanes;
    if (readout.bias == nullptr || readout.rows <= first) {
      (readout.accumulate ? read_out_rows<false, true> : read_out_rows<false, false>)(readout, half,
                                                                                      Q6_V_vzero());
    } else {
      const Floats bias =
          load_first(readout.bias + first, readout.rows - first < kLanes ? readout.rows - first : kLanes);
      (readout.accumulate ? read_out_rows<true, true> : read_out_rows<true, false>)(readout, half,
                                                                                    bias.vector);
    }
  }
}

}  // namespace

extern constinit const HmxKernels kHmxKernels = {
    .prepare = prepare_token_pair,
    .expand = tiles::AllFormats::table<void (*)(const Expansion&)>([]<class Format>(Format) {
      if constexpr (requires { Format::kLayout; }) {
        return expand_quantised<Format>;
      } else {
        return expand_floats<Format>;
      }
    }),
    .multiply = multiply_on_hmx,
    .read_out = read_out_sums,
    .glu = sigmoid_glu,
};

}  // namespace hexatile::kernels::hvx
