// The tokens' side of integer HMX's outliers. expand_integer.h has the weights' side.
#include <algorithm>

#include "kernels/hmx/token_statistics.h"
#include "kernels/unrolled.h"

namespace hexatile::kernels::hvx {
namespace {

constexpr uint32_t kSampledPairs = 8;

// Combines neighbouring halves of two vectors, in order.
template <class Combine>
Vector fold(Vector first, Vector second, Combine combine) {
  return combine(Q6_Vh_vpacke_VwVw(second, first), Q6_Vh_vpacko_VwVw(second, first));
}

constexpr auto kMean = [](Vector a, Vector b) { return Q6_Vuh_vavg_VuhVuh(a, b); };
constexpr auto kLarger = [](Vector a, Vector b) { return Q6_Vuh_vmax_VuhVuh(a, b); };

// Writes a key for each group: its magnitude above its number. Returns the sum of all channels' magnitudes.
[[gnu::flatten]] uint32_t measure_groups(const TokenTiles& tokens, std::byte* keys) {
  std::array<const std::byte*, kSampledPairs> sample;
  for (uint32_t i = 0; i < kSampledPairs; ++i)
    sample[i] = first_vector(tokens, (2 * i + 1) * tokens.pairs.end / (2 * kSampledPairs));
  const auto magnitudes = [&](uint32_t tile) {
    const uint32_t offset = std::min(tile, tokens.input_tiles - 1) * hmx::kTileBytes;
    std::array<Vector, 2 * kSampledPairs - 1> means;  // a binary tree, with its leaves first
    unrolled<kSampledPairs>([&](uint32_t i) {
      means[i] = Q6_Vuh_vabsdiff_VuhVuh(raw::load(sample[i] + offset), Q6_Vh_vsplat_R(kTokenZero));
    });
    unrolled<kSampledPairs - 1>(
        [&](uint32_t i) { means[kSampledPairs + i] = kMean(means[2 * i], means[2 * i + 1]); });
    return Q6_V_vand_VV(means.back(), Q6_V_vsplat_R(tile < tokens.input_tiles ? -1 : 0));
  };
  // Each word has the number of one of 64 groups in each half.
  Vector numbers = Q6_Vh_vadd_VhVh(Q6_Vuh_vlsr_VuhR(Q6_V_lo_W(Q6_Wuh_vzxt_Vub(word_offsets())), 1),
                                   Q6_V_vsplat_R(1 << 16));
  Vector total = Q6_V_vzero();
#pragma clang loop unroll(disable) pipeline(disable)
  for (uint32_t tile = 0; tile < tokens.input_tiles; keys += 2 * kVectorBytes) {
    std::array<Vector, 2> twos = {Q6_V_vzero(), Q6_V_vzero()};
#pragma clang loop unroll(disable) pipeline(disable)
    for (uint32_t half = 0; half < 2; ++half, tile += 4) {
      std::array<Vector, 2> channels;
      unrolled<2>([&](uint32_t i) {
        channels[i] =
            Q6_Vuh_vlsr_VuhR(fold(magnitudes(tile + 2 * i), magnitudes(tile + 2 * i + 1), kMean), 2);
        total = Q6_Vw_vdmpyacc_VwVhRb(total, channels[i], 0x01010101);
      });
      twos = {twos[1], fold(channels[0], channels[1], kLarger)};
    }
    const Pair both = Q6_Wh_vshuffoe_VhVh(fold(twos[0], twos[1], kLarger), numbers);
    raw::store(keys, Q6_V_lo_W(both));
    raw::store(keys + kVectorBytes, Q6_V_hi_W(both));
    numbers = Q6_Vh_vadd_VhVh(numbers, Q6_Vh_vsplat_R(2 * kLanes));
  }
  return reduce_words(total, [](Vector a, Vector b) { return Q6_Vw_vadd_VwVw(a, b); });
}

}  // namespace

Outliers find_outliers(const TokenTiles& tokens, std::byte* scratch) {
  const uint32_t inputs = tokens.input_tiles * tiles::kTileInputs;
  const uint32_t threshold = ceil_div(measure_groups(tokens, scratch), inputs / kOutlierRatio);
  Outliers outliers;
  // Keys differ, so each round takes the largest below the last.
  for (int32_t key = INT32_MAX; outliers.count < kMaxOutliers; outliers.groups[outliers.count++] = key) {
    Ints largest = splat_int(0);
#pragma clang loop unroll_count(2)
    for (uint32_t at = 0; at < outlier_scratch_bytes(inputs); at += kVectorBytes) {
      const Ints keys{raw::load(scratch + at)};
      largest = max(largest, select(greater(splat_int(key), keys), keys, splat_int(0)));
    }
    key = reduce_words(largest.vector, [](Vector a, Vector b) { return Q6_Vw_vmax_VwVw(a, b); });
    if (static_cast<uint32_t>(key) >> 16 <= threshold) break;
  }
  return outliers;
}

void gather_outliers(const TokenTiles& tokens, const Outliers& outliers) {
  const Vector zero = Q6_Vh_vsplat_R(kTokenZero - (kTokenZero >> kResidualBits));
  for (uint32_t index = 0; index < outliers.count; ++index) {
    const uint32_t group = outliers.groups[index];
    const uint32_t from = group / tiles::kTileGroups * hmx::kTileBytes;
    const uint32_t to = (tokens.input_tiles + index / tiles::kTileGroups) * hmx::kTileBytes;
    const uint32_t place = index % tiles::kTileGroups * kGroupBytes;
    const auto rotation = static_cast<int32_t>(group * kGroupBytes - place);
    // Later groups overwrite what this one leaves after its own bytes.
    const Predicate is_taken = Q6_Q_vsetq_R(static_cast<int32_t>(place));
    const auto gather = [&]<uint32_t kPairs>(uint32_t pair) {
      std::byte* vectors = first_vector(tokens, pair);
      std::array<Vector, kPairs> values;
      unrolled<kPairs>([&](uint32_t i) {
        const Vector rotated = Q6_V_vror_VR(raw::load(vectors + from + i * kVectorBytes), rotation);
        values[i] = Q6_Vh_vadd_VhVh(Q6_Vuh_vlsr_VuhR(rotated, kResidualBits), zero);
      });
      unrolled<kPairs>(
          [&](uint32_t i) { store_if(Q6_Q_not_Q(is_taken), vectors + to + i * kVectorBytes, values[i]); });
    };
    for (uint32_t pair = tokens.pairs.begin; pair < tokens.pairs.end;) {
      const bool has_four = pair % 4 == 0 && pair + 4 <= tokens.pairs.end;
      has_four ? gather.operator()<4>(pair) : gather.operator()<1>(pair);
      pair += has_four ? 4 : 1;
    }
  }
}

}  // namespace hexatile::kernels::hvx
