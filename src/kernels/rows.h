#pragma once

#include <cstddef>
#include <cstdint>

#include "tiles/type.h"
#include "wire/ops.h"

namespace hexatile::kernels {

// Kernels on one contiguous row of floats. Pointers need only their element's alignment, and an output may
// be the very same memory as an input.
struct RowKernels {
  // Untiled rows of any type that tiles::decode_row or tiles::encode_row takes.
  void (*to_floats)(Type type, const std::byte* row, uint32_t count, float* out);
  void (*from_floats)(Type type, const float* values, uint32_t count, std::byte* row);
  void (*add)(const float* a, const float* b, uint32_t count, float* out);
  void (*glu)(const wire::Glu& glu, const float* gate, const float* up, uint32_t count, float* out);
};

}  // namespace hexatile::kernels
