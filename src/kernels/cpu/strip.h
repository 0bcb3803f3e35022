#pragma once

#include <cstddef>

#include "kernels/cpu/decode.h"
#include "kernels/cpu/inputs.h"
#include "kernels/unrolled.h"

// The innermost loop for quantised weights: a slice of inputs, for a strip of rows and a few tokens.
namespace hexatile::kernels::HEXATILE_ISA {

enum class Reading : uint8_t {
  kPlain,
  // The second tile's codes are whole bytes, which still have the first tile's below them. That saves a shift
  // for each vector of codes, and the surplus is subtracted once for each group.
  kWholeBytes,
  kLoadBound,  // the codes need so little work that a copy costs less than another load
};

// A strip's sums, which stay in registers for a whole slice. A `tile` of weights has:
//
//   codes(step, out)        the strip's codes for one instruction's steps
//   affines(group, vector)  its scales and biases
template <class Unit, Coding C, Shape S, Reading kReading>
class StripSums {
 public:
  static constexpr uint32_t kWidth = S.vectors * Unit::kTokens;  // vectors for each token or pair
  using Inputs = const InputSlice<Unit, C>*;

  explicit StripSums(float* sums) : sums_(sums) {
    for_each([&](uint32_t token, uint32_t vector) { totals_[token][vector] = load(address(token, vector)); });
  }

  void finish() {
    for_each([&](uint32_t token, uint32_t vector) { store(address(token, vector), totals_[token][vector]); });
  }

  [[gnu::always_inline]] void add_tile(const auto& tile, Inputs inputs, size_t place) {
    unrolled<C.tile_groups()>([&](uint32_t group) {
      Dots dots;
      start<C>(dots, inputs, place, group);
      multiply<C>(dots, tile, inputs, place, group);
      scale<C>(dots, tile, inputs, place, group);
    });
  }

  [[gnu::always_inline]] void add_long_sum(const auto* tiles, Inputs inputs, Interval places) {
    Dots dots;
    start<kLongCoding>(dots, inputs, places.begin, 0);
    size_t place = places.begin;
    HEXATILE_ROLLED do multiply<kLongCoding>(dots, tiles[place], inputs, place, 0);
    while (++place != places.end);
    scale<kLongCoding>(dots, tiles[places.begin], inputs, places.begin, 0);
  }

 private:
  using Dots = Ints[S.tokens][kWidth];

  [[gnu::always_inline]] static void for_each(const auto& work) {
    unrolled<S.tokens * kWidth>([&](uint32_t index) { work(index / kWidth, index % kWidth); });
  }

  static constexpr bool has_surplus(uint32_t vector) {
    return kReading == Reading::kWholeBytes && vector / Unit::kTokens % 2 == 1;
  }

  float* address(size_t token, uint32_t vector) const {
    return sums_ + Unit::kTokens * (token * tiles::kPanelRows + row_of(vector / Unit::kTokens)) +
           vector % Unit::kTokens * kLanes;
  }

  template <Coding kCoding>
  [[gnu::always_inline]] static void start(Dots& dots, Inputs inputs, size_t place, uint32_t group) {
    unrolled<S.tokens>([&](uint32_t token) {
      const auto& from = inputs[token][place].start[group];
      const Ints once = fetch(from);
      const Ints whole = once + shift_left(once - kDotBase, 4);
      unrolled<kWidth>([&](uint32_t vector) {
        dots[token][vector] = kDotBase == 0 && kCoding.zero_point == 0         ? Ints{}
                              : has_surplus(vector) && kCoding.zero_point != 0 ? whole
                              : kReading == Reading::kLoadBound                ? once
                                                                               : fetch_again(from);
      });
    });
  }

  template <Coding kCoding>
  [[gnu::always_inline]] static void multiply(Dots& dots, const auto& tile, Inputs inputs, size_t place,
                                              uint32_t group) {
    constexpr uint32_t kRunSteps = Unit::template kRunSteps<kCoding>;
    Codes values[S.tokens];
    [[maybe_unused]] Dots runs;
    unrolled<kCoding.steps() / Unit::kTokens>([&](uint32_t index) {
      const uint32_t step = group * kCoding.steps() + index * Unit::kTokens;
      Codes weights[kWidth];
      tile.codes(step, weights);
      for_each([&](uint32_t token, uint32_t vector) {
        if (vector == 0 && step % Unit::kLoadSteps == 0)
          values[token] = Unit::load(inputs[token][place].values + step * kStepInputs * Unit::kTokens);
        Ints& dot = dots[token][vector];
        if constexpr (kRunSteps == 0) {
          dot = Unit::template dot<kCoding>(dot, weights[vector], values[token], step);
          pin(dot);
        } else {
          Ints& run = runs[token][vector];
          run = Unit::template dot<kCoding>(index % kRunSteps == 0 ? Ints{} : run, weights[vector],
                                            values[token], step);
          const bool ends_run = (index + 1) % kRunSteps == 0;
          if (ends_run) dot += Unit::widen(run);
          pin(ends_run ? dot : run);
        }
      });
    });
  }

  template <Coding kCoding>
  [[gnu::always_inline]] void scale(const Dots& dots, const auto& tile, Inputs inputs, size_t place,
                                    uint32_t group) {
    Affines affines[kWidth];
    unrolled<kWidth>([&](uint32_t vector) { affines[vector] = tile.affines(group, vector); });
    unrolled<S.tokens>([&](uint32_t token) {
      const auto& input = inputs[token][place];
      const Floats factor = fetch(input.scale);
      const Floats base = kDotBase != 0 ? fetch(input.terms[0]) : Floats{};
      const Floats sum = kCoding.has_bias ? fetch(input.terms[input.sum_term(group)]) : Floats{};
      unrolled<kWidth>([&](uint32_t vector) {
        const Ints dot = dots[token][vector];
        Floats scaled;
        if (has_surplus(vector)) {
          const Ints surplus = dots[token][vector - Unit::kTokens];
          scaled = (kDotBase == 0 ? to_floats(dot - surplus) : from_bits(dot) - from_bits(surplus)) *
                   (factor * splat(1.0F / 16));
        } else if constexpr (kDotBase == 0) {
          scaled = to_floats(dot) * factor;
        } else {
          // It is fused, so the base cancels exactly.
          scaled = mul_add(from_bits(dot), factor,
                           kReading == Reading::kLoadBound ? base : fetch_again(input.terms[0]));
        }
        Floats& total = totals_[token][vector];
        total = mul_add(scaled, affines[vector].scale, total);
        if constexpr (kCoding.has_bias) total = mul_add(affines[vector].bias, sum, total);
        if constexpr (kDotBase != 0) pin(total);  // keeps the loads beside their uses
      });
    });
  }

  float* sums_;
  Floats totals_[S.tokens][kWidth];
};

}  // namespace hexatile::kernels::HEXATILE_ISA
