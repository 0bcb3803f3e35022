// Row kernels in which each result depends on the whole row.
#include <algorithm>
#include <array>
#include <bit>

#include "base/sizes.h"
#include "kernels/generic/rows_internal.h"

namespace hexatile::kernels::HEXATILE_ISA::rows {
namespace {

// Stands for a masked score, since infinities must stay out of arithmetic.
constexpr float kMasked = -1e30F;

Floats inverse_norm(const wire::Norm& norm, Floats squares, uint32_t count) {
  const Floats square = norm.kind == wire::Norm::Kind::kL2
                            ? max(squares, splat(norm.epsilon * norm.epsilon))
                            : mul_add(squares, splat(1.0F / static_cast<float>(count)), splat(norm.epsilon));
  return inverse_sqrt(max(square, splat(0x1p-120F)));
}

constexpr uint32_t kRowsAtOnce = kLanes < 8 ? kLanes : 8;
constexpr uint32_t kRowBits = std::countr_zero(kRowsAtOnce);

Mask has_bit(uint32_t bit) { return greater(splat_int(0), bits_of(load(kLaneBits[bit].data()))); }

// The sums of squares of kRowsAtOnce rows, whose aligned vectors come kStep at a time. Lane l has that of row
// l % kRowsAtOnce.
template <uint32_t kStep>
[[gnu::always_inline]] inline Floats sum_squares(const float* x, uint32_t stride, uint32_t size) {
  const auto squares = [&](uint32_t row, uint32_t first) {
    std::array<Floats, kStep> values;
    unrolled<kStep>([&](uint32_t i) { values[i] = load_aligned(x + row * stride + first + i * kLanes); });
    return sum_of_products(values, values);
  };
  std::array<Floats, kRowsAtOnce> each;
  unrolled<kRowsAtOnce>([&](uint32_t row) { each[row] = squares(row, 0); });
#pragma GCC unroll 1
  for (uint32_t first = kStep * kLanes; first < size; first += kStep * kLanes)
    unrolled<kRowsAtOnce>([&](uint32_t row) { each[row] += squares(row, first); });
  unrolled<kRowBits>([&](uint32_t bit) {
    unrolled<kRowsAtOnce / 2>([&](uint32_t i) {
      if (i >= kRowsAtOnce >> (bit + 1)) return;
      const Floats even = each[2 * i];
      const Floats odd = each[2 * i + 1];
      each[i] = select(has_bit(bit), odd, even) + swap_lanes(select(has_bit(bit), even, odd), 1U << bit);
    });
  });
  for (uint32_t distance = kRowsAtOnce; distance < kLanes; distance *= 2)
    each[0] = each[0] + swap_lanes(each[0], distance);
  return each[0];
}

// kRowsAtOnce lanes from lane `first` on, each in a whole vector.
[[gnu::always_inline]] inline std::array<Floats, kRowsAtOnce> broadcast_lanes(Floats lanes, uint32_t first) {
  std::array<Floats, kRowsAtOnce> each;
#ifdef HEXATILE_ISA_HVX
  WordBroadcast broadcast(first);
  unrolled<kRowsAtOnce>([&](uint32_t i) {
    each[i] = broadcast(lanes);
    broadcast.next();
  });
#else
  for (uint32_t bit = kRowBits; (1U << bit) < kLanes; ++bit) {
    const Ints differs =
        bits_of(load(kLaneBits[bit].data())) ^ splat_int(static_cast<int32_t>(first >> bit << 31));
    lanes = select(greater(splat_int(0), differs), swap_lanes(lanes, 1U << bit), lanes);
  }
  each[0] = lanes;
  unrolled<kRowBits>([&](uint32_t step) {
    const uint32_t bit = kRowBits - 1 - step;
    unrolled<kRowsAtOnce / 2>([&](uint32_t back) {
      if (back >= 1U << step) return;
      const uint32_t i = (1U << step) - 1 - back;
      const Floats both = each[i];
      const Floats swapped = swap_lanes(both, 1U << bit);
      each[2 * i] = select(has_bit(bit), swapped, both);
      each[2 * i + 1] = select(has_bit(bit), both, swapped);
    });
  });
#endif
  return each;
}

// The norms of up to kLanes rows, a multiple of kRowsAtOnce, whose aligned vectors come in pairs. Their sums
// are merged into one vector, so that they share the square root.
[[gnu::noinline]] void norm_short_rows(const wire::Norm& norm, RowBatch batch, const float* weight) {
  Floats factors = splat(0);
#pragma GCC unroll 1
  for (uint32_t row = 0; row < batch.rows; row += kRowsAtOnce) {
    const float* x = batch.x + row * batch.x_stride;
    factors = select(first_lanes(row), factors,
                     batch.size % (4 * kLanes) == 0 ? sum_squares<4>(x, batch.x_stride, batch.size)
                                                    : sum_squares<2>(x, batch.x_stride, batch.size));
  }
  factors = inverse_norm(norm, factors, batch.size);
  // Without weights, one vector of ones serves all columns.
  alignas(kVectorBytes) static constexpr auto kOnes = [] {
    std::array<float, kLanes> ones{};
    ones.fill(1);
    return ones;
  }();
  const uint32_t weight_step = weight != nullptr ? kLanes : 0;
#pragma GCC unroll 1
  for (uint32_t row = 0; row < batch.rows; row += kRowsAtOnce) {
    const std::array<Floats, kRowsAtOnce> each = broadcast_lanes(factors, row);
    const float* weights = weight != nullptr ? weight : kOnes.data();
#pragma GCC unroll 1
    for (uint32_t first = 0; first < batch.size; first += kLanes, weights += weight_step) {
      const Floats scale = load_aligned(weights);
      std::array<Floats, kRowsAtOnce> results;
      unrolled<kRowsAtOnce>([&](uint32_t i) {
        results[i] = product(load_aligned(batch.x + (row + i) * batch.x_stride + first), each[i], scale);
      });
      unrolled<kRowsAtOnce>(
          [&](uint32_t i) { store_aligned(batch.out + (row + i) * batch.out_stride + first, results[i]); });
    }
  }
}

// The norms of kRows rows of aligned vectors, which come in eights.
template <uint32_t kRows>
[[gnu::noinline]] void norm_long_rows(const wire::Norm& norm, RowBatch batch, const float* weight) {
  constexpr uint32_t kStep = 8;
  // Each sum is added during the next step, which hides its latency.
  std::array<Floats, kRows> sums;
  std::array<Floats, kRows> last;
  unrolled<kRows>([&](uint32_t row) { sums[row] = last[row] = splat(0); });
#pragma GCC unroll 1
  for (uint32_t first = 0; first < batch.size; first += kStep * kLanes) {
    unrolled<kRows>([&](uint32_t row) {
      std::array<Floats, kStep> values;
      unrolled<kStep>(
          [&](uint32_t i) { values[i] = load_aligned(batch.x + row * batch.x_stride + first + i * kLanes); });
      sums[row] += last[row];
      last[row] = sum_of_products(values, values);
    });
  }
  std::array<Floats, kRows> factors;
  unrolled<kRows>([&](uint32_t row) { factors[row] = sum_lanes(sums[row] + last[row]); });
  unrolled<kRows>([&](uint32_t row) { factors[row] = inverse_norm(norm, factors[row], batch.size); });
#pragma GCC unroll 1
  for (uint32_t first = 0; first < batch.size; first += kStep * kLanes) {
    std::array<Floats, kStep * kRows> results;
    unrolled<kStep * kRows>([&](uint32_t i) {
      const uint32_t at = first + i / kRows * kLanes;
      results[i] = product(load_aligned(batch.x + i % kRows * batch.x_stride + at), load_aligned(weight + at),
                           factors[i % kRows]);
    });
    unrolled<kStep * kRows>([&](uint32_t i) {
      store_aligned(batch.out + i % kRows * batch.out_stride + first + i / kRows * kLanes, results[i]);
    });
  }
}

void norm_row(const wire::Norm& norm, const float* x, const float* weight, const float* bias, uint32_t count,
              float* out) {
  if (norm.kind == wire::Norm::Kind::kLayer) {
    const Floats mean =
        sum(count, [](Floats value) { return value; }, x) * splat(1.0F / static_cast<float>(count));
    map(count, out, [=](Floats value) { return value - mean; }, x);
    x = out;
  }
  const Floats factor = inverse_norm(norm, sum(count, [](Floats value) { return value * value; }, x), count);
  if (weight == nullptr) {
    map(count, out, [=](Floats value) { return value * factor; }, x);
  } else {
    map(count, out, [=](Floats value, Floats w) { return value * factor * w; }, x, weight);
  }
  if (bias != nullptr) add(out, bias, count, out);
}

Floats load_mask(const SoftmaxRow& row, uint32_t first, uint32_t lanes) {
  return row.mask_type == Type::kF16 ? load_halves(reinterpret_cast<const uint16_t*>(row.mask) + first, lanes)
                                     : load_first(reinterpret_cast<const float*>(row.mask) + first, lanes);
}

// Integers that order as the floats do, with every NaN at one end or the other.
Ints sort_keys(Floats values, Ints flip) {
  const Ints bits = bits_of(values);
  return bits ^ (shift_right(bits, 31) & splat_int(INT32_MAX)) ^ flip;
}

}  // namespace

float total(const float* x, uint32_t count) {
  return first_lane(sum(count, [](Floats value) { return value; }, x));
}

float largest(const float* x, uint32_t count) {
  Floats most = splat(*x);
  for_each_vector(count, [&](uint32_t first, uint32_t lanes) {
    most = select(first_lanes(lanes), max(most, load_first(x + first, lanes)), most);
  });
  return first_lane(max_lanes(most));
}

void norm(const wire::Norm& norm, const RowBatch& batch, const float* weight, const float* bias) {
  constexpr uint32_t kMaxShortRow = 512;
  const bool is_simple = norm.kind != wire::Norm::Kind::kLayer && bias == nullptr &&
                         is_aligned(batch.x, batch.x_stride) && is_aligned(batch.out, batch.out_stride) &&
                         is_aligned(weight, batch.size);
  const bool is_short = is_simple && batch.size <= kMaxShortRow && batch.size % (2 * kLanes) == 0;
  for (RowBatch rest = batch; rest.rows != 0;) {
    uint32_t rows = 1;
    if (is_short && rest.rows >= kRowsAtOnce) {
      rows = std::min(round_down(rest.rows, kRowsAtOnce), kLanes);
      norm_short_rows(norm, {rest.x, rest.out, rest.size, rows, rest.x_stride, rest.out_stride}, weight);
    } else if (is_simple && weight != nullptr && rest.size % (8 * kLanes) == 0) {
      rows = std::min(rest.rows, 2U);
      (rows == 2 ? norm_long_rows<2> : norm_long_rows<1>)(norm, rest, weight);
    } else {
      norm_row(norm, rest.x, weight, bias, rest.size, rest.out);
    }
    rest.rows -= rows;
    if (rest.rows == 0) return;
    rest.x += rows * rest.x_stride;
    rest.out += rows * rest.out_stride;
  }
}

void softmax(const SoftmaxRow& row) {
  const Floats masked = splat(kMasked);
  const Floats scale = splat(row.scale);
  const Floats slope = splat(row.mask_slope);
  const Floats sink = row.sink != nullptr ? max(splat(*row.sink), masked) : masked;
  Floats highest = sink;
  for_each_vector(row.count, [&](uint32_t first, uint32_t lanes) {
    Floats score = max(load_first(row.scores + first, lanes), masked) * scale;
    if (row.mask != nullptr) {
      const Floats mask = load_mask(row, first, lanes);
      score = select(greater(mask, masked), mul_add(mask, slope, score), masked);
    }
    store_first(row.out + first, score, lanes);
    highest = max(highest, select(first_lanes(lanes), score, masked));
  });
  // A row that is wholly masked gives zeros.
  highest = max(max_lanes(highest), splat(kMasked / 2));
  const auto weight = [&](Floats score) {
    return select(greater(highest, score), exp(score - highest), splat(1));
  };
  map<2>(row.count, row.out, weight, row.out);
  const Floats weights = sum(row.count, [](Floats value) { return value; }, row.out) + weight(sink);
  const Floats inverse = reciprocal(max(weights, splat(1)));
  const auto share = [=](Floats value) {
    return select(greater(value, splat(0)), value * inverse, splat(0));
  };
  map(row.count, row.out, share, row.out);
}

void rank(const float* x, uint32_t count, bool descending, uint32_t* ranks) {
  const Ints flip = splat_int(descending ? -1 : 0);
  const Floats one = from_bits(splat_int(1));
  const Floats zero = splat(0);
  for_each_vector(count, [&](uint32_t first, uint32_t lanes) {
    const Ints keys = sort_keys(load_first(x + first, lanes), flip);
    Ints before = splat_int(0);
    for (uint32_t other = 0; other < count; ++other) {
      const Ints other_key = sort_keys(from_bits(splat_int(std::bit_cast<int32_t>(x[other]))), flip);
      const Floats smaller = select(greater(keys, other_key), one, zero);
      const Floats not_larger = select(greater(other_key, keys), zero, one);
      // Ties keep their order: an equal value counts as smaller for the lanes after it.
      const uint32_t up_to_other = other < first ? 0 : other - first + 1;
      before =
          before + bits_of(up_to_other == 0        ? not_larger
                           : up_to_other >= kLanes ? smaller
                                                   : select(first_lanes(up_to_other), smaller, not_larger));
    }
    std::array<float, kLanes> bits;
    store(bits.data(), from_bits(before));
    for (uint32_t lane = 0; lane < lanes; ++lane) ranks[first + lane] = std::bit_cast<uint32_t>(bits[lane]);
  });
}

}  // namespace hexatile::kernels::HEXATILE_ISA::rows
