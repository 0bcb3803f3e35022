#pragma once

#include <cstddef>
#include <cstdint>

#include "wire/ops.h"

// The kernels of recurrent layers. On the NPU, states and staged rows are vector-aligned.
namespace hexatile::kernels {

struct FloatRows {
  std::byte* data = nullptr;
  uint32_t stride = 0;  // bytes

  [[gnu::always_inline]] float* operator[](uint32_t row) const {
    return reinterpret_cast<float*>(data + size_t{row} * stride);
  }
};

// The head size of every published model. Only it has tuned kernels.
inline constexpr uint32_t kDeltaHeadSize = 128;
// DeltaSteps::values is a multiple of this, or else reaches the end of the head.
inline constexpr uint32_t kDeltaValueBlock = 32;

// Some tokens of wire::DeltaNet, for some of one head's values. Each operand has a row for each token.
struct DeltaSteps {
  FloatRows value;
  FloatRows query;
  FloatRows key;
  FloatRows gate;
  FloatRows beta;
  FloatRows out;  // may be `value`
  uint32_t tokens;
  uint32_t size;
  uint32_t values;
  bool gate_per_key;
  wire::DeltaNet::Norm norm;
  float* state;  // a row of `size` keys for each value, updated in place
};

// Some tokens of wire::CausalConv, for a multiple of kChannelMultiple channels.
struct ConvSteps {
  FloatRows input;
  FloatRows out;  // may be `input`
  uint32_t tokens;
  uint32_t channels;
  uint32_t tap_count;  // 3 or 4
  const float* taps;
  float* state;  // updated in place
};

// Some tokens of wire::LinearAttention, for up to kValues of one head's values. Each operand has a row for
// each token, and those that are not given are null.
struct LinearSteps {
  static constexpr uint32_t kValues = 64;
  FloatRows value;
  FloatRows query;
  FloatRows key;
  FloatRows decay;
  FloatRows recall;
  FloatRows feedback;
  FloatRows out;
  uint32_t tokens;
  uint32_t keys;
  uint32_t values;
  bool decay_per_key;
  float scale;
  const float* bonus;
  const float* rates;  // laid out as the state
  float* state;        // a row of kValues for each key, updated in place
};

// to[column][row] = from[row][column], bit for bit and at any alignment. With taps, it is the sum over i of
// from[row][column + i] * taps[row][i].
struct Transposition {
  FloatRows from;
  FloatRows to;
  uint32_t rows;
  uint32_t columns;
  FloatRows taps;
  uint32_t tap_count = 0;
};

// The delta rule on HMX, for one head of kDeltaHeadSize with one gate for each token. A call of `begin` is
// followed by those from `pack_keys` to `finish` for each chunk of tokens, and then by `end`. In between, the
// state has a layout of its own. The products are jobs for the HMX queue. `tiles` is kTileBytes of VTCM,
// aligned as a tile.
struct DeltaChunkKernels {
  static constexpr uint32_t kTokens = 32;
  static constexpr uint32_t kTileBytes = 55 * 2048;

  // Both return false, with the state as it was, if FP16 cannot hold the data. `delta_steps` can.
  bool (*begin)(float* state, std::byte* tiles);
  bool (*pack_keys)(const DeltaSteps& chunk,
                    std::byte* tiles);  // zeroes its rows from chunk.tokens to kTokens
  void (*multiply_keys)(std::byte* const& tiles);
  void (*pack_values)(const DeltaSteps& chunk, std::byte* tiles);  // may run during multiply_keys
  void (*solve)(std::byte* tiles);
  void (*multiply_values)(std::byte* const& tiles);
  void (*finish)(const DeltaSteps& chunk, std::byte* tiles);
  void (*end)(float* state, std::byte* tiles);
};

struct RecurrentKernels {
  void (*delta_steps)(const DeltaSteps& steps);
  void (*linear_steps)(const LinearSteps& steps);
  void (*conv_steps)(const ConvSteps& steps);
  void (*transpose)(const Transposition& matrix);
  void (*copy_rows)(FloatRows from, FloatRows to, uint32_t rows, uint32_t columns);
  const DeltaChunkKernels* delta_chunks;  // null on the CPU
};

}  // namespace hexatile::kernels
