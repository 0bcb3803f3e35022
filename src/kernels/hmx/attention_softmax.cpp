// From tiles of FP16 scores to tiles of FP16 weights. A row's maximum is kept a whole number, so that
// subtracting it is exact, and the exponential is 16-bit integer arithmetic.
#include "kernels/hmx/attention.h"

namespace hexatile::kernels::hvx {
namespace {

constexpr uint16_t kLowestHalf = 0xFBFF;  // of a visible score: minus infinity marks the hidden ones
constexpr uint32_t kBlockBytes = 2 * kHalfTileBytes;

uint32_t count_tiles(const ScoreTile& tile) { return 2 * __builtin_popcount(tile.products.visible); }
bool needs_fp32(const ScoreTile& tile) { return tile.rows.shape.cap != 0 || tile.mask.biased != 0; }

// The mask of one block, as the two vectors of a pair of rows.
class BlockMask {
 public:
  BlockMask(const ScoreTile& tile, uint32_t block)
      : row_(tile.rows.row),
        first_(tile.first_cell + block * kMaskBlock),
        bytes_(2 * min_of(kMaskBlock, tile.cells - first_)),
        inside_(first_bytes(bytes_)) {}

  Pair operator()(uint32_t pair) const { return Q6_W_vshuff_VVR(of_row(2 * pair + 1), of_row(2 * pair), -2); }

 private:
  Vector of_row(uint32_t row) const {
    static constexpr uint16_t kNoMask[kMaskBlock] = {};
    const uint16_t* mask = row_[row].mask != nullptr ? row_[row].mask + first_ : kNoMask;
    return Q6_V_vmux_QVV(inside_, raw::load_bytes(mask, bytes_), splat_half(kHiddenHalf));
  }

  const QueryRow* row_;
  uint32_t first_;
  uint32_t bytes_;
  Predicate inside_;
};

Vector hide(Vector scores, Vector mask) {
  return Q6_V_vmux_QVV(Q6_Q_vcmp_eq_VhVh(mask, splat_half(kHiddenHalf)), mask,
                       Q6_Vuh_vmin_VuhVuh(scores, splat_half(kLowestHalf)));
}

// Applies a mask that holds only zeros and minus infinities.
void hide_block(const BlockMask& mask, std::byte* scores) {
  for (uint32_t pair = 0; pair < kRowPairs; pair += 2, scores += 2 * kVectorBytes) {
    const Pair masks[2] = {mask(pair), mask(pair + 1)};
    Vector hidden[4];
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i) {
      hidden[i] = hide(raw::load(scores + i / 2 * kVectorBytes + i % 2 * kHalfTileBytes),
                       i % 2 == 0 ? Q6_V_lo_W(masks[i / 2]) : Q6_V_hi_W(masks[i / 2]));
    }
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i)
      raw::store(scores + i / 2 * kVectorBytes + i % 2 * kHalfTileBytes, hidden[i]);
  }
}

// Applies a soft cap or any other mask, in FP32.
void adjust_block(const ScoreTile& tile, const BlockMask& mask, const float* centres, std::byte* scores) {
  const float cap = tile.rows.shape.cap;
  const Floats inverse_cap = reciprocal(splat(cap != 0 ? cap : 1));
  const Vector one = splat_half(half_power_of_two(0));
  const auto adjust = [&](Floats score, Floats bias, uint32_t row) {
    if (cap != 0) score = tanh(score * inverse_cap) * splat(cap);
    score = mul_add(bias, splat(tile.rows.row[row].slope), score);
    return clamp(centres != nullptr ? score - splat(centres[row]) : score, -65504, 65504).vector;
  };
  for (uint32_t i = 0; i < 2 * kRowPairs; ++i, scores += kVectorBytes) {
    const uint32_t pair = i % kRowPairs;
    const Vector masks = i < kRowPairs ? Q6_V_lo_W(mask(pair)) : Q6_V_hi_W(mask(pair));
    const Vector products = raw::load(scores);
    // HMX cannot centre these products, since the mask may be what makes a score large.
    if (cap == 0) {
      const Predicate hidden = Q6_Q_vcmp_eq_VhVh(masks, splat_half(kHiddenHalf));
      flag_overflow(tile.overflow_flag, Q6_V_vand_QnV(hidden, half_magnitudes(products)),
                    half_power_of_two(7));
    }
    const Qf32Pair wide = qf32_mul_hf(products, one);
    const Qf32Pair biases = qf32_mul_hf(masks, one);
    const Floats inputs[4] = {
        {to_sf(wide.even)}, {to_sf(biases.even)}, {to_sf(wide.odd)}, {to_sf(biases.odd)}};
    const Vector even = adjust(inputs[0], inputs[1], 2 * pair);
    const Vector odd = adjust(inputs[2], inputs[3], 2 * pair + 1);
    raw::store(scores,
               hide(to_hf(Qf32Pair{qf32_add(even, Q6_V_vzero()), qf32_add(odd, Q6_V_vzero())}), masks));
  }
}

void mask_scores(const ScoreTile& tile, const float* centres) {
  const bool in_floats = needs_fp32(tile);
  const uint32_t visible = tile.products.visible;
  for (uint32_t left = in_floats ? visible : visible & tile.mask.masked; left != 0; left &= left - 1) {
    const uint32_t block = __builtin_ctz(left);
    std::byte* scores =
        tile.products.scores + __builtin_popcount(visible & ((1U << block) - 1)) * kBlockBytes;
    if (in_floats) {
      adjust_block(tile, {tile, block}, centres, scores);
    } else {
      hide_block({tile, block}, scores);
    }
  }
}

// Reduces Count vectors to one, so that word w ends up with the maxima of vector w modulo Count.
template <uint32_t Count>
[[gnu::always_inline]] inline Vector fold_maxima(const Vector* vectors) {
  if constexpr (Count == 1) {
    return *vectors;
  } else {
    const Pair swapped = Q6_W_vshuff_VVR(fold_maxima<Count / 2>(vectors + Count / 2),
                                         fold_maxima<Count / 2>(vectors), 2 * Count);
    return max_hf(Q6_V_lo_W(swapped), Q6_V_hi_W(swapped));
  }
}

// Each row's greatest score, in the first 32 halves.
[[gnu::noinline]] Vector attention_peaks(const std::byte* scores, uint32_t tiles) {
  Vector peaks[kRowPairs];
#pragma GCC unroll 16
  for (Vector& peak : peaks) peak = splat_half(kHiddenHalf);
  for (uint32_t tile = 0; tile < tiles; ++tile) {
#pragma GCC unroll 16
    for (Vector& peak : peaks) {
      peak = max_hf(peak, raw::load(scores));
      scores += kVectorBytes;
    }
  }
  const Vector folded = fold_maxima<kRowPairs>(peaks);
  return max_hf(folded, Q6_V_vror_VR(folded, 64));
}

// `floors` has a 16-bit integer for each row, within 100 of zero: the score whose weight is zero.
[[gnu::noinline]] void attention_weights(std::byte* scores, uint32_t tiles, Vector floors) {
  constexpr uint32_t kAtOnce = 4;
  const Vector halves = hf_from_int(floors);
  const Vector steps = Q6_Vh_vasl_VhR(floors, 8);
  WordBroadcast broadcast;
  for (uint32_t pair = 0; pair < kRowPairs; pair += kAtOnce) {
    Vector floor_halves[kAtOnce];
    Vector floor_steps[kAtOnce];
#pragma GCC unroll 8
    for (uint32_t i = 0; i < kAtOnce; ++i, broadcast.next()) {
      floor_halves[i] = broadcast(halves);
      floor_steps[i] = broadcast(steps);
    }
    std::byte* vectors = scores + pair * kVectorBytes;
    for (uint32_t tile = 0; tile < tiles; ++tile, vectors += kHalfTileBytes) {
#pragma GCC unroll 8
      for (uint32_t i = 0; i < kAtOnce; ++i) {
        std::byte* place = vectors + i * kVectorBytes;
        raw::store(place, half_weights(raw::load(place), floor_halves[i], floor_steps[i]));
      }
    }
  }
}

Ints ceiling(Floats values) {
  const Floats bounded = clamp(values, -0x1p20F, 0x1p20F);
  const Ints whole = truncate(bounded);
  return select(greater(bounded, to_floats(whole)), whole + splat_int(1), whole);
}

}  // namespace

bool softmax_tile(const ScoreTile& tile, const float* centres) {
  mask_scores(tile, centres);
  Vector halves = attention_peaks(tile.products.scores, count_tiles(tile));
  // All rows see a block without a mask, so there minus infinity is an overflow.
  if ((tile.products.visible & ~tile.mask.masked) != 0)
    halves = Q6_Vuh_vmin_VuhVuh(halves, splat_half(kLowestHalf));
  const Vector magnitudes =
      Q6_V_vand_QnV(Q6_Q_vcmp_eq_VhVh(halves, splat_half(kHiddenHalf)), half_magnitudes(halves));
  flag_overflow(tile.overflow_flag, magnitudes, half_power_of_two(15));
  const Floats peaks = widen_halves({Q6_V_lo_W(Q6_Wuw_vunpack_Vuh(halves))});
  const Mask seen = greater(peaks, splat(kNoScore));
  if (centres == nullptr && first_lane(max_lanes(select(seen, abs(peaks), splat(0)))) > kMaxPreciseScore) {
    store(tile.rows.row_temp, select(seen, to_floats(ceiling(peaks)), splat(0)));
    return false;
  }
  const Ints centre = centres != nullptr ? truncate(load(centres)) : splat_int(0);
  const Ints level = max(ceiling(peaks) + centre, ceiling(load(tile.rows.maxima)));
  raise_maxima(tile.rows, 0, select(seen, to_floats(level), splat(kHiddenScore)));
  const Ints floors = min(max(level - centre - splat_int(15 + kWeightBits), splat_int(-100)), splat_int(100));
  attention_weights(tile.products.scores, count_tiles(tile), Q6_Vh_vdeal_Vh(floors.vector));
  return true;
}

// HMX multiplies the tile by one of ones, which adds up its 32 columns.
const std::byte* pack_shifts(const ScoreTile& tile, std::byte* shifts) {
  if (needs_fp32(tile)) return nullptr;
  const Floats shares = load(tile.rows.row_temp) * splat(-(1 << kQueryBits) / 32.0F);
  const Vector halves = Q6_Vh_vdeal_Vh(narrow_to_halves(shares).vector);
  WordBroadcast broadcast;
  for (uint32_t pair = 0; pair < kRowPairs; ++pair, broadcast.next()) {
    raw::store(shifts + pair * kVectorBytes, broadcast(halves));
  }
  return shifts;
}

}  // namespace hexatile::kernels::hvx
