#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/matmul/hmx.h"
#include "runtime/engine.h"
#include "sim/settings/settings.h"

namespace hexatile::testing {

// One matmul command with random operands.
struct MatmulCase {
  struct Matrix {
    Type type;
    uint32_t rows;
  };
  // Changes one random value, given its row or token, and its input.
  using Transform = std::function<float(float value, uint32_t row, uint32_t input)>;

  std::vector<Matrix> matrices;
  uint32_t inputs;
  uint32_t tokens;
  bool tiled = true;
  bool bias = false;
  bool residual = false;  // which is the output itself
  wire::Glu glu{};
  bool in_place = false;
  uint32_t experts = 0;                      // each token takes expert 0 and one other, but never the last
  std::optional<device::HmxTiling> tiling;   // to force HMX, whatever the solver would choose
  wire::Kernel kernel = wire::Kernel::kHmx;  // for that tiling
  Transform weight;
  Transform activation;
  std::vector<uint32_t> outliers;  // inputs whose weights integer HMX must not round to 8 bits
};

std::unique_ptr<runtime::Engine> open_simulator(const std::string& chip,
                                                sim::Engine engine = sim::Engine::kNative,
                                                Precision precision = Precision::kAuto);

// Runs the case, compares it with sums of doubles over ggml's decoded weights, and returns the outputs. It
// can also add up their squared errors.
std::vector<float> expect_right(runtime::Engine& engine, const MatmulCase& test_case,
                                double* squared_errors = nullptr);

}  // namespace hexatile::testing
