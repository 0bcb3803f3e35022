// From tiles of FP16 scores to tiles of FP16 weights. A row's level is a whole number, so that subtracting it
// is exact, and the exponential is 16-bit integer arithmetic.
#include "kernels/hmx/attention.h"

namespace hexatile::kernels::hvx {
namespace {

constexpr uint32_t kBatches = kTileRows / kRowBatch;
constexpr int32_t kSumBits = 5;           // a chunk's weights would overflow FP16
constexpr int16_t kMaxPreciseScore = 31;  // from a row's centre
constexpr int16_t kLevelLimit = 1 << 14;  // the sum of two levels must not overflow

// Reduces Count vectors to one, whose run r of Words words has the results of vector r modulo Count.
template <uint32_t Count, uint32_t Words, class Combine>
[[gnu::always_inline]] inline Vector fold(const Vector* vectors, Combine combine) {
  if constexpr (Count == 1) {
    return *vectors;
  } else {
    const Vector low = fold<Count / 2, Words>(vectors, combine);
    const Vector high = fold<Count / 2, Words>(vectors + Count / 2, combine);
    const Pair swapped = Q6_W_vshuff_VVR(high, low, 2 * Count * Words);
    return combine(Q6_V_lo_W(swapped), Q6_V_hi_W(swapped));
  }
}

// Each row's greatest score, in the first 32 halves.
[[gnu::noinline]] Vector attention_peaks(const std::byte* scores, uint32_t tiles, uint32_t rows) {
  const auto larger = [](Vector a, Vector b) { return max_hf(a, b); };
  Vector batches[kBatches];
#pragma GCC unroll 4
  for (uint32_t batch = 0; batch < kBatches; ++batch) {
    batches[batch] = splat_half(kHiddenHalf);
    if (batch * kRowBatch >= rows) continue;
    Vector peaks[kBatchPairs] = {batches[batch], batches[batch], batches[batch], batches[batch]};
    const std::byte* vectors = scores + batch * kBatchPairs * kVectorBytes;
    HEXATILE_NO_PIPELINING
    for (uint32_t tile = 0; tile < tiles; ++tile, vectors += kHalfTileBytes) {
#pragma GCC unroll 4
      for (uint32_t i = 0; i < kBatchPairs; ++i)
        peaks[i] = max_hf(peaks[i], raw::load(vectors + i * kVectorBytes));
    }
    batches[batch] = fold<kBatchPairs, 1>(peaks, larger);
  }
  const Vector folded = fold<kBatches, kBatchPairs>(batches, larger);
  return max_hf(folded, Q6_V_vror_VR(folded, 64));
}

// Adds up Count partial sums of a pair of rows.
template <uint32_t Count>
[[gnu::always_inline]] inline Qf16 add_up(const Vector* sums) {
  if constexpr (Count == 2) {
    return qf16_add(sums[0], sums[1]);
  } else {
    return qf16_add(add_up<Count / 2>(sums), add_up<Count / 2>(sums + Count / 2));
  }
}

// Each row's sum over 2^kSumBits, in the first 32 halves, from `count` of at most Count vectors for each
// pair. Adding them as a tree loses little to FP16.
template <uint32_t Count>
[[gnu::noinline]] Vector attention_sums(const std::byte* sums, uint32_t count, uint32_t stride,
                                        uint32_t rows) {
  const auto add = [](Vector a, Vector b) { return to_hf(qf16_add(a, b)); };
  const std::byte* from[Count];
  Vector wanted[Count];
  unrolled<Count>([&](uint32_t i) {
    from[i] = sums + min_of(count - 1, i) * stride;
    wanted[i] = Q6_V_vsplat_R(i < count ? -1 : 0);
  });
  Vector batches[kBatches];
  unrolled<kBatches>([&](uint32_t batch) { batches[batch] = opaque(Q6_V_vzero()); });
  HEXATILE_NO_PIPELINING
  for (uint32_t batch = 0; batch < rows / kRowBatch; ++batch) {
    Vector pairs[kBatchPairs];
    unrolled<kBatchPairs>([&](uint32_t pair) {
      Vector terms[Count];
      unrolled<Count>([&](uint32_t i) {
        terms[i] = raw::load(from[i] + (batch * kBatchPairs + pair) * kVectorBytes);
        if (i >= Count / 2) terms[i] = Q6_V_vand_VV(terms[i], wanted[i]);
      });
      pairs[pair] = Q6_Vuh_vsub_VuhVuh_sat(to_hf(add_up<Count>(terms)), splat_half(kSumBits << 10));
    });
    batches[batch] = fold<kBatchPairs, 1>(pairs, add);
  }
  const Vector folded = fold<kBatches, kBatchPairs>(batches, add);
  return add(folded, Q6_V_vror_VR(folded, 64));
}

// Returns the sum of each row's weights, as they were rounded.
Floats make_weights(const TileTask& task, uint32_t tiles, Vector floors) {
  const uint32_t rows = task.table->rows;
  const uint32_t quarter = ceil_div(tiles, kTilesAtOnce);
  for (uint32_t tile = tiles; tile < quarter * kTilesAtOnce; ++tile)
    fill_vectors(task.scores + tile * kHalfTileBytes, rows / 2 * kVectorBytes, splat_half(kHiddenHalf));
  const uint32_t pairs = min_of(kTilePairs, rows / 2 + (quarter > 1 ? 1 : 0));
  std::byte* partial = task.partial_sums + kVectorBytes;
  attention_weights(task.scores, quarter, pairs, floors, partial);
  const auto add = quarter > 4 ? attention_sums<8> : quarter > 2 ? attention_sums<4> : attention_sums<2>;
  return {to_sf(qf32_mul_hf(Q6_V_lo_W(Q6_Wuw_vunpack_Vuh(add(partial, quarter, pairs * kVectorBytes, rows))),
                            splat_half(half_power_of_two(kSumBits)))
                    .even)};
}

// Rounds the levels to halves. Until the softmax, `factors` holds those centres as integers.
void centre_on(TileTask& task, Vector levels) {
  const Vector centres =
      hf_from_int(Q6_V_vand_QnV(Q6_Q_vcmp_eq_VhVh(levels, Q6_Vh_vsplat_R(kNoLevel)), levels));
  raw::store(task.factors, int_from_hf(centres));
  WordBroadcast broadcast;
  for (uint32_t pair = 0; pair < kTilePairs; ++pair, broadcast.next())
    raw::store(task.shifts + pair * kVectorBytes, broadcast(centres));
  task.centred = true;
}

}  // namespace

void start_softmax(const TileTask& task, const float* sinks) {
  Vector levels = Q6_Vh_vsplat_R(kNoLevel);
  Floats sums = splat(0);
  if (sinks != nullptr) {
    const Floats scores = clamp(load(sinks), -kLevelLimit, kLevelLimit);
    const Ints whole = truncate(scores);
    levels = Q6_Vh_vpacke_VwVw(whole.vector, whole.vector);
    sums = weight_of(scores - to_floats(whole + splat_int(1))) * splat(2 << kWeightBits);
  }
  raw::store(levels_of(task), levels);
  raw::store(sums_of(task), sums.vector);
}

void centre_on_levels(TileTask& task) { centre_on(task, raw::load(levels_of(task))); }

bool softmax_tile(TileTask& task, const TileMask& mask, bool may_retry) {
  const uint32_t tiles = __builtin_popcount(task.mask.visible);
  const uint32_t rows = task.table->rows;
  mask_scores(task, mask);
  Vector peaks = attention_peaks(task.scores, tiles, rows);
  // All rows see a group without a mask, so there minus infinity is an overflow.
  if ((task.mask.visible & ~task.mask.masked) != 0)
    peaks = Q6_Vuh_vmin_VuhVuh(peaks, splat_half(kLowestHalf));
  const Predicate seen =
      Q6_Q_and_QQn(first_bytes(2 * rows), Q6_Q_vcmp_eq_VhVh(peaks, splat_half(kHiddenHalf)));
  const Vector centres = task.centred ? raw::load(task.factors) : Q6_V_vzero();
  const Vector whole = int_from_hf(peaks);
  const Vector before = raw::load(levels_of(task));
  const Vector levels =
      Q6_V_vmux_QVV(seen, Q6_Vh_vmax_VhVh(before, Q6_Vh_vadd_VhVh_sat(whole, centres)), before);
  flag_overflow(task.overflow_flag, Q6_V_vand_QV(seen, Q6_Vh_vabs_Vh_sat(levels)), kLevelLimit);
  const Vector relative = Q6_Vh_vsub_VhVh_sat(levels, centres);
  const Vector distance = Q6_Vh_vmax_VhVh(whole, Q6_Vh_vsub_VhVh_sat(Q6_V_vzero(), relative));
  if (may_retry && any(Q6_Q_and_QQ(seen, Q6_Q_vcmp_gt_VhVh(distance, Q6_Vh_vsplat_R(kMaxPreciseScore))))) {
    centre_on(task, levels);
    return false;
  }

  const Vector floors = Q6_Vh_vsub_VhVh_sat(relative, Q6_Vh_vsplat_R(15 + kWeightBits));
  const Floats more = make_weights(
      task, tiles, Q6_Vh_vmin_VhVh(Q6_Vh_vmax_VhVh(floors, Q6_Vh_vsplat_R(-100)), Q6_Vh_vsplat_R(100)));
  const Ints fall{Q6_V_lo_W(Q6_Ww_vunpack_Vh(Q6_Vh_vsub_VhVh_sat(before, levels)))};
  const Floats factors = from_bits(shift_left(max(fall + splat_int(127), splat_int(0)), 23));
  raw::store(levels_of(task), levels);
  raw::store(task.factors, factors.vector);
  raw::store(sums_of(task), mul_add({raw::load(sums_of(task))}, factors, more).vector);
  return true;
}

}  // namespace hexatile::kernels::hvx
