#pragma once

#include "kernels/cpu/coding.h"
#include "kernels/generic/math.h"
#include "kernels/matmul.h"
#include "kernels/outliers.h"

namespace hexatile::kernels::HEXATILE_ISA {

// Applies the rule of kernels/outliers.h. A tile with an outlier stays out of the long sum, where its
// activations would set the scale of all the others, and its weights' rounding would dominate the error. That
// needs no second plane, so there is no limit on their number.
inline void choose_long_tiles(const TokenBatch& batch, uint8_t* long_tiles) {
  const float* samples[kOutlierSamples];
  float inverses[kOutlierSamples];  // of each sample's largest magnitude
  uint32_t count = 0;
  float total = 0;
  for (uint32_t token = 0; token < batch.tokens; ++token) {
    const float* values = batch.values[token];
    Floats largest{};
    Floats sums{};
    for (uint32_t i = 0; i < batch.inputs; i += 2 * kLanes) {
      const Floats a = abs(load(values + i));
      const Floats b = abs(load(values + i + kLanes));
      largest = max(largest, max(a, b));
      sums += a + b;
    }
    const float sum = first_lane(sum_lanes(sums));
    if (!(sum > 0x1p-100F && sum < 0x1p120F)) continue;  // zero or not finite
    samples[count] = values;
    inverses[count] = 1 / first_lane(max_lanes(largest));
    total += sum * inverses[count++];
  }

  const float limit = kOutlierRatio * total / static_cast<float>(batch.inputs);
  for (uint32_t tile = 0; tile < batch.inputs / tiles::kTileInputs; ++tile) {
    Floats largest{};
    for (uint32_t i = tile * tiles::kTileInputs; i < (tile + 1) * tiles::kTileInputs; i += kLanes) {
      Floats magnitudes{};
      for (uint32_t sample = 0; sample < count; ++sample)
        magnitudes = mul_add(abs(load(samples[sample] + i)), splat(inverses[sample]), magnitudes);
      largest = max(largest, magnitudes);
    }
    if (tile % kSliceTiles == 0) long_tiles[tile / kSliceTiles] = 0;
    if (first_lane(max_lanes(largest)) <= limit) long_tiles[tile / kSliceTiles] |= 1U << tile % kSliceTiles;
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA
