#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/context.h"
#include "kernels/hmx/kernels.h"
#include "tiles/tiles.h"
#include "wire/ops.h"

// Up to three weight matrices times one set of tokens. A matmul has one for each batch or expert.
namespace hexatile::device {

// Everything that a projection's tiling depends on.
struct ProjectionShape {
  struct Matrix {
    Type type = Type::kF32;  // tiles::can_tile holds
    uint32_t rows = 0;
    uint32_t tiled_rows = 0;  // a multiple of 64; the other rows are packed at each use
  };

  uint32_t inputs = 0;
  uint32_t tokens = 0;  // for experts, the most that one can get
  uint32_t count = 0;
  std::array<Matrix, wire::Matmul::kMaxMatrices> matrices{};
  bool glu = false;  // two matrices with equal rows make one output
  // An output shares memory with the input, so every token must be prepared before any is stored.
  bool in_place = false;
};

using kernels::TokenIndex;

struct Projection : ProjectionShape {
  struct Data {
    const std::byte* weights = nullptr;  // already flushed from the cache
    uint32_t weight_stride = 0;          // bytes between rows; in a tiled matrix, the size of a row
    const float* bias = nullptr;         // optional
    std::byte* out = nullptr;
    uint32_t out_stride = 0;
  };

  std::array<Data, wire::Matmul::kMaxMatrices> data{};
  wire::Glu activation;
  const std::byte* input = nullptr;
  uint32_t input_stride = 0;
  const std::byte* residual = nullptr;  // optional; may be the first output itself
  uint32_t residual_stride = 0;
  const TokenIndex* indices = nullptr;  // null when tokens lie in order

  const float* token(uint32_t index) const {
    return reinterpret_cast<const float*>(input +
                                          (indices != nullptr ? indices[index].input : index * input_stride));
  }
  uint32_t output_row(uint32_t index) const { return indices != nullptr ? indices[index].output_row : index; }
};

// Applies bias, GLU and residual to `count` sums of one token, from row `first_row` of a matrix, and stores
// them through the cache. `up` is the second matrix's sums under a GLU, else null. It may change both.
void store_sums(const Context& context, const Projection& projection, uint32_t matrix, uint32_t token,
                uint32_t first_row, uint32_t count, float* sums, float* up);

}  // namespace hexatile::device
