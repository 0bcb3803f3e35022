#pragma once

#include <array>
#include <cstdint>

#include "device/matmul/hmx.h"

// How an HMX projection divides its work and VTCM.
//
// A chunk of tokens is prepared once, with all its inputs. Then several threads, the lanes, each take every
// n-th panel of weights through it, one slice of inputs at a time.
namespace hexatile::device {

inline constexpr uint32_t kTileTokens = 32;

struct HmxChunks {
  uint32_t tokens;  // a multiple of kTileTokens
  uint32_t inputs;  // of a slice; a multiple of tiles::kSliceInputs
  uint32_t lanes;
  // Expanded slices that a lane holds, 1 or 2. With 1 it waits while HMX reads its slice, and the other
  // lanes keep HMX busy while it expands the next.
  uint32_t strips;
};

struct HmxLayout {
  uint32_t bias_block;
  uint32_t token_factors;
  uint32_t activations;
  uint32_t first_lane;
  uint32_t lane_bytes;
  uint32_t packed_bytes;  // each lane's part of the workspace, for weights that are not tiled

  // From the start of a lane. Each pair is used in turn.
  std::array<uint32_t, 2> panels;
  std::array<uint32_t, 2> row_factors;
  std::array<uint32_t, 2> strips;
  std::array<uint32_t, 2> products;
  std::array<uint32_t, 2> sums;
  // Four rows of floats on their way to becoming activations. They lie over the strips and what follows.
  uint32_t staging;
  uint32_t staged_row_bytes;

  Footprint footprint;
};

// Its footprint is kNeverFits unless the chunks are safe to run.
HmxLayout hmx_layout(const ProjectionShape& shape, const HmxChunks& chunks, const Target& target);

}  // namespace hexatile::device
