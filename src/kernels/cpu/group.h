#pragma once

#include <cstddef>

#include "kernels/cpu/decode.h"
#include "kernels/cpu/inputs.h"
#include "kernels/cpu/isa.h"

// The innermost loop for quantised weights: one group of inputs, for a strip of rows and a few tokens.
namespace hexatile::kernels::HEXATILE_ISA {

// dots[token][vector] = the integer dot products of codes(step, vector) with each token's inputs.
template <Coding C, Shape S>
[[gnu::always_inline]] inline void dot_group(const auto& codes, const int8_t* inputs, size_t stride,
                                             Ints (&dots)[S.tokens][S.vectors]) {
  HEXATILE_UNROLL for (uint32_t first = 0; first < C.steps(); first += kRunSteps<C>) {
    Codes values[S.tokens];
    Ints runs[S.tokens][S.vectors] = {};
    HEXATILE_UNROLL for (uint32_t step = first; step < first + kRunSteps<C>; ++step) {
      Codes weights[S.vectors];
      HEXATILE_UNROLL for (uint32_t vector = 0; vector < S.vectors; ++vector) weights[vector] =
          codes(step, vector);
      HEXATILE_UNROLL for (uint32_t token = 0; token < S.tokens; ++token) {
        if (step % kLoadSteps == 0)
          values[token] = load_inputs(inputs + token * stride + size_t{step} * kStepInputs);
        HEXATILE_UNROLL for (uint32_t vector = 0; vector < S.vectors; ++vector) {
          Ints& run = runs[token][vector];
          Ints& dot = dots[token][vector];
          run = dot_step<C>(run, weights[vector], values[token], step);
          const bool ends_run = step + 1 == first + kRunSteps<C>;
          if (ends_run) dot = first == 0 ? finish_run(run) : dot + finish_run(run);
          pin(ends_run ? dot : run);
        }
      }
    }
  }
}

// Scales the dots of group `part` of a block of inputs, and adds them to the strip's sums. A bias must have
// been divided by offset_factor().
template <Coding C, Shape S>
[[gnu::always_inline]] inline void add_group(const Ints (&dots)[S.tokens][S.vectors], const auto& affines_of,
                                             const std::byte* inputs, size_t stride, uint32_t part,
                                             float* __restrict sums) {
  Affines affines[S.vectors];
  HEXATILE_UNROLL for (uint32_t vector = 0; vector < S.vectors; ++vector) {
    affines[vector] = affines_of(vector);
    pin(affines[vector].scale);
  }
  HEXATILE_UNROLL for (uint32_t token = 0; token < S.tokens; ++token) {
    const auto& block = *reinterpret_cast<const InputBlock*>(inputs + token * stride);
    const Floats offset = splat(C.group == tiles::kTileInputs ? block.offset : block.half_offsets[part]);
    Floats input_scale = splat(block.scale);
    pin(input_scale);
    const Floats zero_point_term = offset * splat(-static_cast<float>(C.zero_point) / offset_factor(C.group));
    HEXATILE_UNROLL for (uint32_t vector = 0; vector < S.vectors; ++vector) {
      float* sum = sums + token * tiles::kPanelRows + row_of(vector);
      const Floats dot = to_floats(dots[token][vector]);
      const Floats scaled =
          C.zero_point != 0 ? mul_add(dot, input_scale, zero_point_term) : dot * input_scale;
      const auto& [scale, bias] = affines[vector];
      const Floats total = mul_add(scaled, scale, load(sum));
      store(sum, C.has_bias ? mul_add(bias, offset, total) : total);
    }
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA
