#pragma once

#include <array>
#include <cstdint>

#include "device/layout.h"
#include "device/matmul/projection.h"

// A projection on HMX, with FP16 activations and weights that HVX expands to FP16.
//
// All threads convert a chunk of tokens to activation tiles. Each thread then multiplies every n-th panel of
// weights by that chunk, one slice of inputs at a time.
namespace hexatile::device {

inline constexpr uint32_t kTileTokens = 32;

struct HmxTiling {
  uint32_t tokens;  // in a chunk; a multiple of kTileTokens
  uint32_t inputs;  // in a slice; a multiple of tiles::kSliceInputs
  uint32_t threads;
  // Each thread's buffers for expanded weights, 1 or 2. With 1, a thread waits while HMX reads its slice, and
  // the other threads keep HMX busy while it expands the next.
  uint32_t weight_buffers;
};

// Offsets in VTCM.
struct HmxLayout {
  HmxLayout(const ProjectionShape& shape, const HmxTiling& tiling, const Target& target);

  uint32_t bias_block;
  uint32_t token_factors;
  uint32_t activations;
  uint32_t first_thread;
  uint32_t thread_bytes;
  uint32_t packed_bytes = 0;  // each thread's part of the workspace, for weights that are not tiled

  // Double buffers, from the start of a thread's part.
  std::array<uint32_t, 2> panels;
  std::array<uint32_t, 2> row_factors;
  std::array<uint32_t, 2> weights;
  std::array<uint32_t, 2> products;
  std::array<uint32_t, 2> sums;
  // Four F32 tokens waiting to be converted. They share memory with `weights` and the buffers after it.
  uint32_t staging;
  uint32_t staged_row_bytes;

  Footprint footprint = kNeverFits;  // stays so unless the tiling is safe to run
};

// Call it on thread 0, outside parallel sections. It reports its own reads and writes to the cache tracker.
void project_on_hmx(Context& context, const Projection& projection, const HmxTiling& tiling);

}  // namespace hexatile::device
