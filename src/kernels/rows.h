#pragma once

#include <cstddef>
#include <cstdint>

#include "tiles/type.h"
#include "wire/ops.h"

namespace hexatile::kernels {

struct SoftmaxRow {
  const float* scores;
  float scale;
  const std::byte* mask;  // optional
  Type mask_type;
  float mask_slope;
  const float* sink;  // optional
  uint32_t count;
  float* out;
};

// Rows of one length, for kernels that are faster on several short rows than on each alone. Strides are in
// floats.
struct RowBatch {
  const float* x;
  float* out;
  uint32_t size;
  uint32_t rows = 1;
  uint32_t x_stride = 0;
  uint32_t out_stride = 0;
};

struct Angles {
  const float* cosines;
  const float* sines;
  uint32_t stride = 0;  // in floats, from one row's to the next's
};

// Kernels on one contiguous row of floats. Pointers need only their element's alignment, and an output may
// be exactly the same memory as an input.
struct RowKernels {
  // Untiled rows of I32, or of any type that tiles::decode_row or tiles::encode_row takes. F32 is copied bit
  // for bit.
  void (*to_floats)(Type type, const std::byte* row, uint32_t count, float* out);
  void (*from_floats)(Type type, const float* values, uint32_t count, std::byte* row);

  void (*add)(const float* a, const float* b, uint32_t count, float* out);
  // With `scalar`, b is one value for the whole row.
  void (*binary)(wire::Binary::Kind kind, const float* a, const float* b, bool scalar, uint32_t count,
                 float* out);
  void (*unary)(const wire::Unary& unary, const float* x, uint32_t count, float* out);
  void (*glu)(const wire::Glu& glu, const float* gate, const float* up, uint32_t count, float* out);
  // out += weight * x, and out = max(out, x).
  void (*add_weighted)(const float* x, float weight, uint32_t count, float* out);
  void (*keep_larger)(const float* x, uint32_t count, float* out);
  // out[i] = x[i * stride].
  void (*decimate)(const float* x, uint32_t stride, uint32_t count, float* out);

  float (*total)(const float* x, uint32_t count);
  float (*largest)(const float* x, uint32_t count);
  void (*norm)(const wire::Norm& norm, const RowBatch& batch, const float* weight, const float* bias);
  void (*softmax)(const SoftmaxRow& row);
  // How many values sort before each one. `ranks` is a permutation even among NaNs.
  void (*rank)(const float* x, uint32_t count, bool descending, uint32_t* ranks);

  // Phases are in 2^-32 of a turn.
  void (*cosine_sine)(const uint32_t* phases, uint32_t count, float magnitude, float* cosines, float* sines);
  // out[i] = x[i] * cosines[i] + x[i ^ 1] * sines[i].
  void (*rotate_neighbours)(const RowBatch& batch, const Angles& angles);
  // Rotates each pair (x[i], x[i + size / 2]).
  void (*rotate_halves)(const RowBatch& batch, const Angles& angles);
  void (*hadamard)(const RowBatch& batch);
};

}  // namespace hexatile::kernels
