// Row kernels in which each result depends on the whole row.
#include <array>
#include <bit>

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

// The norms of kRowsAtOnce rows of whole, aligned vectors. Their sums are merged into one vector, so that
// they share the reduction across lanes and the square root.
[[gnu::always_inline]] inline void norm_short_rows(const wire::Norm& norm, RowBatch batch,
                                                   const float* weight) {
  constexpr uint32_t kSteps = std::countr_zero(kRowsAtOnce);
  const auto has_bit = [](uint32_t bit) {
    return greater(splat_int(0), bits_of(load(kLaneBits[bit].data())));
  };
  std::array<Floats, kRowsAtOnce> each;
  each.fill(splat(0));
#pragma GCC unroll 1
  for (uint32_t first = 0; first < batch.size; first += kLanes) {
    unrolled<kRowsAtOnce>([&](uint32_t row) {
      const Floats value = load_aligned(batch.x + row * batch.x_stride + first);
      each[row] = mul_add(value, value, each[row]);
    });
  }
  unrolled<kSteps>([&](uint32_t bit) {
    unrolled<kRowsAtOnce / 2>([&](uint32_t i) {
      if (i >= kRowsAtOnce >> (bit + 1)) return;
      const Floats even = each[2 * i];
      const Floats odd = each[2 * i + 1];
      each[i] = select(has_bit(bit), odd, even) + swap_lanes(select(has_bit(bit), even, odd), 1U << bit);
    });
  });
  for (uint32_t distance = kRowsAtOnce; distance < kLanes; distance *= 2)
    each[0] = each[0] + swap_lanes(each[0], distance);
  each[0] = inverse_norm(norm, each[0], batch.size);
  unrolled<kSteps>([&](uint32_t step) {
    const uint32_t bit = kSteps - 1 - step;
    unrolled<kRowsAtOnce / 2>([&](uint32_t back) {
      if (back >= 1U << step) return;
      const uint32_t i = (1U << step) - 1 - back;
      const Floats both = each[i];
      const Floats swapped = swap_lanes(both, 1U << bit);
      each[2 * i] = select(has_bit(bit), swapped, both);
      each[2 * i + 1] = select(has_bit(bit), both, swapped);
    });
  });
#pragma GCC unroll 1
  for (uint32_t first = 0; first < batch.size; first += kLanes) {
    const Floats scale = weight != nullptr ? load(weight + first) : splat(1);
    unrolled<kRowsAtOnce / 4>([&](uint32_t part) {
      std::array<Floats, 4> results;
      unrolled<4>([&](uint32_t i) {
        results[i] = product(load_aligned(batch.x + (4 * part + i) * batch.x_stride + first),
                             each[4 * part + i], scale);
      });
      unrolled<4>([&](uint32_t i) {
        store_aligned(batch.out + (4 * part + i) * batch.out_stride + first, results[i]);
      });
    });
  }
}

// The norm of one row of aligned vectors, which come in eights.
[[gnu::always_inline]] inline void norm_long_row(const wire::Norm& norm, const float* x, const float* weight,
                                                 uint32_t count, float* out) {
  std::array<Floats, 2> sums = {splat(0), splat(0)};
#pragma GCC unroll 1
  for (uint32_t first = 0; first < count; first += 8 * kLanes) {
    unrolled<2>([&](uint32_t half) {
      std::array<Floats, 4> values;
      unrolled<4>([&](uint32_t i) { values[i] = load_aligned(x + first + (4 * half + i) * kLanes); });
      sums[half] += sum_of_products(values, values);
    });
  }
  const Floats factor = inverse_norm(norm, sum_lanes(sums[0] + sums[1]), count);
#pragma GCC unroll 1
  for (uint32_t first = 0; first < count; first += 8 * kLanes) {
    std::array<Floats, 8> results;
    unrolled<8>([&](uint32_t i) {
      results[i] =
          product(load_aligned(x + first + i * kLanes), load_aligned(weight + first + i * kLanes), factor);
    });
    unrolled<8>([&](uint32_t i) { store_aligned(out + first + i * kLanes, results[i]); });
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

void norm(const wire::Norm& norm, const RowBatch& batch, const float* weight, const float* bias) {
  constexpr uint32_t kMaxShortRow = 512;
  const auto is_aligned = [](const float* values, uint32_t stride) {
    return (reinterpret_cast<uintptr_t>(values) / sizeof(float) | stride) % kLanes == 0;
  };
  const bool is_simple = norm.kind != wire::Norm::Kind::kLayer && bias == nullptr &&
                         is_aligned(batch.x, batch.x_stride) && is_aligned(batch.out, batch.out_stride) &&
                         is_aligned(weight, batch.size);
  for (RowBatch rest = batch; rest.rows != 0;) {
    const uint32_t rows =
        is_simple && batch.size <= kMaxShortRow && rest.rows >= kRowsAtOnce ? kRowsAtOnce : 1;
    if (rows != 1) {
      norm_short_rows(norm, rest, weight);
    } else if (is_simple && weight != nullptr && rest.size % (8 * kLanes) == 0) {
      norm_long_row(norm, rest.x, weight, rest.size, rest.out);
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
