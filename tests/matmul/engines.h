#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "matmul/shape.h"

namespace hexatile::testing {

// A set of matmul kernels, wherever it runs.
struct MatmulEngine {
  std::string name;
  // Adds panel times values to sums.
  std::function<void(const Shape&, std::span<const std::byte> panel, std::span<const float> values,
                     std::span<float> sums)>
      run;
};

// Every set that this CPU runs, HVX on the model with old and new qfloat, and HVX in the emulator.
const std::vector<MatmulEngine>& matmul_engines();

}  // namespace hexatile::testing
