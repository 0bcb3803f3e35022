// Kernels that exchange rows and columns in registers: transposition, and the convolutions, whose taps lie
// across the lanes.
#include <bit>

#include "kernels/generic/recurrent.h"

namespace hexatile::kernels::HEXATILE_ISA::recurrent {
namespace {

// A perfect shuffle moves value i of n to place 2 * i, modulo n - 1. So log2(rows) of them transpose a matrix
// that has `rows` rows, of any length.
template <uint32_t kRounds, size_t kCount>
[[gnu::always_inline]] inline Vectors<kCount> shuffled(const Vectors<kCount>& vectors) {
  if constexpr (kRounds == 0) {
    return vectors;
  } else {
    Vectors<kCount> next;
    unrolled<kCount / 2>([&](uint32_t i) {
      const Vectors<2> pair = zip(vectors[i], vectors[i + kCount / 2]);
      next[2 * i] = pair[0];
      next[2 * i + 1] = pair[1];
    });
    return shuffled<kRounds - 1>(next);
  }
}

template <uint32_t kRounds, size_t kCount>
[[gnu::always_inline]] inline Vectors<kCount> unshuffled(const Vectors<kCount>& vectors) {
  if constexpr (kRounds == 0) {
    return vectors;
  } else {
    Vectors<kCount> next;
    unrolled<kCount / 2>([&](uint32_t i) {
      const Vectors<2> pair = unzip(vectors[2 * i], vectors[2 * i + 1]);
      next[i] = pair[0];
      next[i + kCount / 2] = pair[1];
    });
    return unshuffled<kRounds - 1>(next);
  }
}

// Two vectors of channels. Tap i, and the input that it meets, are at 2 * i and 2 * i + 1.
template <uint32_t kTaps>
class Filter {
 public:
  [[gnu::always_inline]] Filter(const float* taps, const float* state)
      : taps_(shuffled<kRounds>(load_vectors<2 * kTaps>(taps))),
        history_(shuffled<kRounds>(load_vectors<kHistory>(state))) {}

  template <uint32_t kTokens>
  [[gnu::always_inline]] void advance(FloatRows input, FloatRows out, uint32_t first) {
    Vectors<kHistory + 2 * kTokens> window;
    unrolled<window.size()>([&](uint32_t i) {
      window[i] =
          i < kHistory ? history_[i] : load_aligned(input[first + (i - kHistory) / 2] + i % 2 * kLanes);
    });
    unrolled<2 * kTokens>([&](uint32_t i) {
      Vectors<kTaps> inputs;
      Vectors<kTaps> taps;
      unrolled<kTaps>([&](uint32_t tap) {
        inputs[tap] = window[i + 2 * tap];
        taps[tap] = taps_[i % 2 + 2 * tap];
      });
      store_aligned(out[first + i / 2] + i % 2 * kLanes, sum_of_products(inputs, taps));
    });
    unrolled<kHistory>([&](uint32_t i) { history_[i] = window[2 * kTokens + i]; });
  }

  [[gnu::always_inline]] void save(float* state) const {
    store_vectors(state, unshuffled<kRounds>(history_));
  }

 private:
  static constexpr uint32_t kRounds = std::countr_zero(2 * kLanes);
  static constexpr uint32_t kHistory = 2 * (kTaps - 1);

  Vectors<2 * kTaps> taps_;
  Vectors<kHistory> history_;
};

template <uint32_t kTaps>
void convolve(ConvSteps steps) {
  static_assert(wire::CausalConv::kChannelMultiple % (2 * kLanes) == 0);
  for (uint32_t channel = 0; channel < steps.channels; channel += 2 * kLanes) {
    const FloatRows input{steps.input.data + channel * sizeof(float), steps.input.stride};
    const FloatRows out{steps.out.data + channel * sizeof(float), steps.out.stride};
    float* state = steps.state + channel * (kTaps - 1);
    Filter<kTaps> filter(steps.taps + channel * kTaps, state);
    uint32_t token = 0;
#pragma GCC unroll 1
    for (; token + 4 <= steps.tokens; token += 4) filter.template advance<4>(input, out, token);
#pragma GCC unroll 1
    for (; token < steps.tokens; ++token) filter.template advance<1>(input, out, token);
    filter.save(state);
  }
}

// A square of kLanes is too large for the registers, so its shuffles take two passes, each over some of its
// rows at a time.
constexpr uint32_t kFirstPassRows = kLanes < 8 ? kLanes : 8;
constexpr uint32_t kSecondPassRows = kLanes / kFirstPassRows;

// Transposes the square at [row, column]. One that reaches past the matrix repeats the last row.
template <bool kWhole>
[[gnu::noinline, gnu::flatten]] void transpose_square(const Transposition& matrix, uint32_t row,
                                                      uint32_t column) {
  const uint32_t rows = kWhole ? kLanes : lanes_at(row, matrix.rows);
  const uint32_t columns = kWhole ? kLanes : lanes_at(column, matrix.columns);
  const FloatRows from{reinterpret_cast<std::byte*>(matrix.from[row] + column), matrix.from.stride};
  const FloatRows to{reinterpret_cast<std::byte*>(matrix.to[column] + row), matrix.to.stride};
  Vectors<kLanes> square;
#pragma GCC unroll 1
  for (uint32_t group = 0; group < kSecondPassRows; ++group) {
    const auto row_of = [&](uint32_t i) {
      const uint32_t wanted = group + i * kSecondPassRows;
      return kWhole || wanted < rows ? wanted : rows - 1;
    };
    Vectors<kFirstPassRows> vectors;
    if (matrix.tap_count == 0) {
      unrolled<kFirstPassRows>([&](uint32_t i) { vectors[i] = load_first(from[row_of(i)], columns); });
    } else {
      unrolled<kFirstPassRows>([&](uint32_t i) { vectors[i] = splat(0); });
#pragma GCC unroll 1
      for (uint32_t tap = 0; tap < matrix.tap_count; ++tap) {
        unrolled<kFirstPassRows>([&](uint32_t i) {
          vectors[i] = mul_add(load_first(from[row_of(i)] + tap, columns),
                               splat(matrix.taps[row + row_of(i)][tap]), vectors[i]);
        });
      }
    }
    vectors = shuffled<std::countr_zero(kFirstPassRows)>(vectors);
    unrolled<kFirstPassRows>([&](uint32_t i) { square[group * kFirstPassRows + i] = vectors[i]; });
  }
#pragma GCC unroll 2
  for (uint32_t group = 0; group * kSecondPassRows < columns; ++group) {
    Vectors<kSecondPassRows> vectors;
    unrolled<kSecondPassRows>([&](uint32_t i) { vectors[i] = square[group + i * kFirstPassRows]; });
    vectors = shuffled<std::countr_zero(kSecondPassRows)>(vectors);
    unrolled<kSecondPassRows>([&](uint32_t i) {
      if (group * kSecondPassRows + i < columns)
        store_first(to[group * kSecondPassRows + i], vectors[i], rows);
    });
  }
}

}  // namespace

void conv_steps(const ConvSteps& steps) { (steps.tap_count == 3 ? convolve<3> : convolve<4>)(steps); }

void transpose(const Transposition& matrix) {
  for (uint32_t row = 0; row < matrix.rows; row += kLanes) {
    for (uint32_t column = 0; column < matrix.columns; column += kLanes) {
      const bool is_whole = row + kLanes <= matrix.rows && column + kLanes <= matrix.columns;
      (is_whole ? transpose_square<true> : transpose_square<false>)(matrix, row, column);
    }
  }
}

void copy_rows(FloatRows from, FloatRows to, uint32_t rows, uint32_t columns) {
  for (uint32_t column = 0; column < columns; column += kLanes) {
    const uint32_t lanes = lanes_at(column, columns);
    for (uint32_t row = 0; row < rows; ++row)
      store_first(to[row] + column, load_first(from[row] + column, lanes), lanes);
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA::recurrent
