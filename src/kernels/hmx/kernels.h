#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tiles/type.h"
#include "wire/ops.h"

// The kernels of an HMX matmul. All their memory is 128-byte aligned unless it says otherwise.
//
// Each token, and each row of a slice of weights, is scaled by a power of two that brings its magnitudes
// below 2^kOperandExponent. HMX then scales its sums down so far that no input can overflow a half, and
// read_out() undoes all three scales in FP32.
//
// Within each four inputs, both operands' tiles hold the order 0, 2, 1, 3. That is the order in which
// HVX widens the bytes of a panel.
namespace hexatile::kernels {

inline constexpr int32_t kOperandExponent = 7;
inline constexpr int32_t kSumScaleExponent = -12;
inline constexpr uint32_t kMaxProductInputs = 8192;
static_assert(kMaxProductInputs << (2 * kOperandExponent) >> -kSumScaleExponent == 1U << 15);

// Two neighbouring tokens, which fill one vector of each tile.
struct TokenPair {
  std::array<float*, 2> values;  // with room for whole tiles; they may be the same
  uint32_t inputs;
  std::byte* tiles;    // their vector of the first tile
  std::byte* factors;  // a vector for each
};

// A slice of a panel, to be expanded into the FP16 tiles of rows 0-31, then those of rows 32-63.
struct Expansion {
  std::byte* panel;  // with room for whole tiles
  uint32_t inputs;
  std::byte* tiles;
  std::byte* factors;  // a float for each row
};

// A job for the HMX thread: every prepared token times one expanded slice.
struct HmxProduct {
  const std::byte* bias_block;
  const std::byte* activations;
  uint32_t activation_stride;  // between one 32 tokens and the next
  uint32_t token_tiles;
  const std::byte* weights;
  uint32_t input_tiles;
  std::byte* out;
};

// HMX's output tiles for one Expansion, two for every 32 tokens, to be converted to F32 sums.
struct Readout {
  const std::byte* tiles;
  uint32_t tokens;
  const std::byte* token_factors;
  const std::byte* row_factors;
  const float* bias;  // optional: `rows` floats at any alignment
  uint32_t rows;
  bool accumulate;  // add to what `sums` holds
  float* sums;      // [tokens rounded up to even][64]
};

struct HmxKernels {
  void (*prepare)(const TokenPair& pair);
  std::array<void (*)(const Expansion&), kTypes.size()> expand;  // for every type that has tiles
  void (*multiply)(const HmxProduct& product);
  void (*read_out)(const Readout& readout);
  // A GLU on the sums of two Readouts, into `ups`. False if this activation is left to the row kernels.
  bool (*glu)(const wire::Glu& glu, const float* gates, float* ups, uint32_t tokens);
};

}  // namespace hexatile::kernels
