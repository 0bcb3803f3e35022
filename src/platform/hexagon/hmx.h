#pragma once

#include <cstddef>

#include "platform/hexagon/hmx_instructions.h"
#include "platform/hmx.h"

// HMX for kernels. Only the thread of device/hmx_queue.h may call these.
namespace hexatile::hmx {

using instructions::clear;
using instructions::load_bias;

// Adds the products of `tiles` consecutive tiles of each operand to the accumulator.
inline void multiply(const void* activations, const void* weights, uint32_t tiles) {
  for (uint32_t done = 0; done < tiles; done += kMaxDeepTiles) {
    const uint32_t range = (tiles - done < kMaxDeepTiles ? tiles - done : kMaxDeepTiles) * kTileBytes - 1;
    instructions::multiply(static_cast<const char*>(activations) + done * kTileBytes, range,
                           static_cast<const char*>(weights) + done * kTileBytes, range);
  }
}

using instructions::clear_integer;

// The same for bytes. Each tile of weights has 64 columns, which go to the two integer accumulators.
inline void multiply_integer(const std::byte* activations, const std::byte* weights, uint32_t tiles) {
  for (uint32_t done = 0; done < tiles; done += kMaxDeepTiles) {
    const uint32_t range = (tiles - done < kMaxDeepTiles ? tiles - done : kMaxDeepTiles) * kTileBytes - 1;
    instructions::multiply_integer<true>(activations + done * kTileBytes, range, weights + done * kTileBytes,
                                         range);
  }
}

// Stores the byte of each sum that the bias block selects. After the last, the accumulator is cleared and the
// other one is next.
inline void store_bytes(void* tile, bool is_last) {
  constexpr uint32_t kRetain = 1;
  constexpr uint32_t kWrap = 2;
  instructions::store_bytes(tile, is_last ? kWrap : kWrap | kRetain);
}

// Rounds the accumulator to halves, through the bias block. Negative results keep their sign.
inline void store(void* tile) { instructions::store(tile, 0); }

}  // namespace hexatile::hmx
