#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "tiles/tiles.h"

namespace hexatile::kernels {

// The size of one token's prepared activations. Each kernel set has its own layout, but the host allocates
// for all of them, so they share this size. For quantised weights it is 8-bit values, and 16 bytes for the
// scales and sums of every 32.
constexpr uint32_t prepared_bytes(Type weights, uint32_t inputs) {
  const uint32_t padded = round_up(inputs, tiles::kSliceInputs);
  return (is_quantised(weights) ? padded + padded / 2 : 4 * padded) + kVectorBytes;
}

// The most tokens in one call of multiply.
inline constexpr uint32_t kMaxPanelTokens = 64;

// sums[token][row] += the dot product of a slice of a panel with the same slice of each token.
struct PanelProduct {
  const std::byte* panel;     // the slice's own first byte; 128-byte aligned on HVX
  uint32_t first_input;       // a multiple of tiles::kSliceInputs
  uint32_t inputs;            // in this slice
  uint32_t total_inputs;      // as given to prepare
  const std::byte* prepared;  // the first token's whole row, in cached memory; 128-byte aligned
  uint32_t prepared_stride;   // bytes between tokens
  uint32_t tokens;
  float* sums;  // [tokens][64], 128-byte aligned
};

struct MatmulKernel {
  // Formats whose `prepare` is the same function can share its result. `values` has only a float's alignment.
  void (*prepare)(const float* values, uint32_t inputs, std::byte* prepared) = nullptr;
  void (*multiply)(const PanelProduct& product) = nullptr;
};

struct MatmulKernels {
  std::array<MatmulKernel, kTypes.size()> by_type;  // filled for every type that has tiles

  const MatmulKernel& operator[](Type type) const { return by_type[static_cast<uint8_t>(type)]; }
};

}  // namespace hexatile::kernels
