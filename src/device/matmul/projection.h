#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/context.h"
#include "tiles/tiles.h"
#include "wire/ops.h"

// Up to three weight matrices times one set of tokens. The matmul op cuts batches and experts down to
// these, and hands each to the vector unit or to HMX.
namespace hexatile::device {

// All that planning may depend on.
struct ProjectionShape {
  struct Matrix {
    Type type = Type::kF32;  // tiles::can_tile holds
    uint32_t rows = 0;
    uint32_t tiled_rows = 0;  // a multiple of 64; the rest must be packed on the way
  };

  uint32_t inputs = 0;
  uint32_t tokens = 0;  // for experts, the most that one can get
  uint32_t count = 0;
  std::array<Matrix, wire::Matmul::kMaxMatrices> matrices{};
  bool glu = false;  // two matrices with equal rows make one output
  // An output shares memory with the input, so every token must be prepared before any is stored.
  bool in_place = false;
};

// Where one token is read and written: byte offsets from the input and from each output.
struct TokenPlace {
  uint32_t input;
  uint32_t output_row;  // times the output's stride
};

struct Projection : ProjectionShape {
  struct Data {
    const std::byte* weights = nullptr;  // already clean for DMA
    uint32_t weight_stride = 0;          // between rows; their own size where tiled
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
  const TokenPlace* places = nullptr;  // null when tokens lie in order

  const float* token(uint32_t index) const {
    return reinterpret_cast<const float*>(input +
                                          (places != nullptr ? places[index].input : index * input_stride));
  }
  uint32_t output_row(uint32_t index) const { return places != nullptr ? places[index].output_row : index; }
};

// Applies bias, GLU and residual to `count` sums of one token, from row `first_row` of a matrix, and stores
// them through the cache. `up` is the second matrix's sums under a GLU, else null. It may change both.
void store_sums(const Context& context, const Projection& projection, uint32_t matrix, uint32_t token,
                uint32_t first_row, uint32_t count, float* sums, float* up);

// Tells the cache tracker that store_sums has written all of a projection's outputs.
void note_stored_sums(Context& context, const Projection& projection);

}  // namespace hexatile::device
