#pragma once

#include <array>
#include <cstdint>

// The ops, with the meaning of their tensor slots and parameters. Outputs take the first slots.
// Shapes are innermost first, as in ggml.
namespace hexatile::wire {

// X(Name) declares Op::kName, which device/ops/name.cpp implements as kNameOp.
#define HEXATILE_OPS(X) \
  X(Matmul)             \
  X(Attention)          \
  X(Chain)              \
  X(Norm)               \
  X(RopeAngles)         \
  X(Rope)               \
  X(Binary)             \
  X(Unary)              \
  X(Glu)                \
  X(Softmax)            \
  X(Copy)               \
  X(GetRows)            \
  X(SetRows)            \
  X(AddRows)            \
  X(SumRows)            \
  X(Cumsum)             \
  X(Sort)               \
  X(Hadamard)           \
  X(ShortConv)          \
  X(CausalConv)         \
  X(DeltaNet)           \
  X(LinearAttention)    \
  X(Band)               \
  X(Unfold)             \
  X(Pool)               \
  X(Resample)

#define HEXATILE_OP_ENUMERATOR(name) k##name,
enum class Op : uint32_t { HEXATILE_OPS(HEXATILE_OP_ENUMERATOR) kCount };

// Which implementation of its op a command runs. Every op has kVector, which is HVX or the CPU's SIMD.
enum class Kernel : uint32_t { kVector, kHmx, kIntegerHmx, kCount };

// glu(gate, up) = activation(min(gate, limit)) * (clamp(up, -limit, limit) + up_offset).
enum class Activation : uint32_t { kNone, kRelu, kGelu, kGeluErf, kSilu, kCount };

struct Glu {
  enum Slot : uint32_t { kOut, kGate, kUp };
  Activation activation = Activation::kNone;
  float slope = 1;  // kSilu is x * sigmoid(slope * x)
  float limit = 0;  // 0 for none
  float up_offset = 0;
};

// Work that is fused onto a command's results before they are stored. Tensors that it needs take slots of the
// command's op. Only Matmul has an epilogue: its biases, then this GLU, then its residual.
struct Epilogue {
  Glu glu;

  bool has_glu() const { return glu.activation != Activation::kNone; }
};

// Up to three matrices times one input: out[i] = weights[i] * input + bias[i]. With a GLU in the epilogue
// there are two matrices, gate then up, and one output. The residual is added to out[0] last.
//
// Without expert ids, input is [K, tokens, b2, b3] and weights [K, N, w2, w3], broadcast over b2 and b3.
// With ids [used, tokens], weights are [K, N, experts], input [K, 1 or used, tokens], outputs
// [N, used, tokens] and biases [N, experts]. With expert weights [1, used, tokens] too, the one output is [N,
// tokens]: the weighted sum over the experts used.
//
// Only the HMX kernels take expert weights, steps (see wire/program.h), or BF16 in place of the F32 input and
// outputs.
struct Matmul {
  static constexpr uint32_t kMaxMatrices = 3;
  enum Slot : uint32_t {
    kOut = 0,
    kWeights = 3,
    kBias = 6,
    kInput = 9,
    kResidual,
    kExpertIds,
    kExpertWeights
  };
};

// ggml's FLASH_ATTN_EXT. Query is F32 [Dk, tokens, heads, sequences]; keys [Dk, cells, kv heads, s] and
// values [Dv, cells, kv heads, s] are untiled rows; the mask is F16 [cells, >= tokens, m2, m3], broadcast;
// sinks are F32 [heads]; out is F32 [Dv, heads, tokens, sequences].
struct Attention {
  enum Slot : uint32_t { kOut, kQuery, kKeys, kValues, kMask, kSinks };
  float scale;
  float soft_cap;  // 0 for none
  // ALiBi: head h scales the mask by alibi_slope(h).
  struct Alibi {
    uint32_t first_heads = 0;  // 0 for none
    float first_base = 1;
    float other_base = 1;
  } alibi;
  // The length of the Hadamard transforms that each query takes first, and each result last; 0 for none. Only
  // for HMX.
  uint16_t query_rotation = 0;
  uint16_t out_rotation = 0;
};

constexpr float alibi_slope(const Attention::Alibi& alibi, uint32_t head) {
  if (alibi.first_heads == 0) return 1;
  const bool first = head < alibi.first_heads;
  float base = first ? alibi.first_base : alibi.other_base;
  float slope = 1;
  for (uint32_t power = first ? head + 1 : 2 * (head - alibi.first_heads) + 1; power != 0; power >>= 1) {
    if ((power & 1) != 0) slope *= base;
    base *= base;
  }
  return slope;
}

// out = normalised(input) * weight + bias, row by row. Weight and bias are optional rows, broadcast.
struct Norm {
  enum Slot : uint32_t { kOut, kInput, kWeight, kBias };
  enum class Kind : uint32_t { kRms, kLayer, kL2, kCount } kind;
  float epsilon;
};

// Rotates pairs of values in each row of [size, heads, tokens, b3] by the token's position. With cache rows,
// out is a matrix [size * heads, cells] of any encodable type, and token t goes to its row cache_rows[t].
//
// RopeAngles takes the positions and divisors alone, and writes [2 * angles(), 1, tokens]: each token's
// cosines, then its sines. Given those as its angles, Rope needs no positions.
struct Rope {
  static constexpr uint32_t kMaxRowValues = 1024;
  enum Slot : uint32_t { kOut, kInput, kPositions, kFrequencyDivisors, kCacheRows, kAngles };
  // Which values pair up, and for multimodal models which of a token's four positions rotates each pair.
  enum class Layout : uint32_t {
    kNeighbours,
    kHalves,
    kSections,
    kInterleavedSections,
    kIndependentSections,  // each starts from the first frequency
    kCount,
  } layout;
  uint32_t first;  // values before and after the rotated ones are copied
  uint32_t rotated;
  float frequency_ratio;  // from one pair to the next; the first rotates one radian per position
  float frequency_scale;
  float magnitude;
  // YaRN: pairs below ramp_begin keep this share of their unscaled frequency, fading to none at ramp_end.
  float extrapolation;
  float ramp_begin;
  float ramp_end;
  std::array<uint32_t, 4> sections;
  uint32_t backwards = 0;  // 1 undoes the rotation

  // How many cosines a token has, and as many sines.
  uint32_t angles() const { return layout == Layout::kNeighbours ? rotated : rotated / 2; }
};

// The right operand repeats to fill the left one's shape. kRepeat has no left operand.
struct Binary {
  enum Slot : uint32_t { kOut, kLeft, kRight };
  enum class Kind : uint32_t { kAdd, kSubtract, kMultiply, kDivide, kRepeat, kCount } kind;
};

struct Unary {
  enum Slot : uint32_t { kOut, kInput };
  enum class Kind : uint32_t {
    kAffine,  // a * x + b
    kClamp,   // to [a, b]
    kFill,    // a
    kAbs,
    kSquare,
    kSqrt,
    kExp,
    kTanh,
    kSigmoid,
    kSoftplus,
    kRelu,
    kGelu,
    kGeluErf,
    kSilu,       // x * sigmoid(a * x)
    kLeakyRelu,  // with the slope a below zero
    kElu,
    kXielu,  // c * x, plus b * x * x above zero, or else a * (expm1(min(x, d)) - x)
    kExpm1,
    kLog,
    kSine,
    kCosine,
    kStep,  // 1 above zero, a below it, and 0 at it
    kFloor,
    kCeiling,
    kRound,  // halves away from zero
    kTruncate,
    kCount,
  } kind;
  float a = 0;
  float b = 0;
  float c = 0;
  float d = 0;
};

// softmax(input * scale + mask) along rows. The mask is F16 or F32, broadcast over the two outer dimensions.
// A sink is one more score for each head (dimension 2). It counts in the denominator, and has no output.
struct Softmax {
  enum Slot : uint32_t { kOut, kInput, kMask, kSinks };
  float scale;
  Attention::Alibi alibi;
};

// The slots of every op with one input and no parameters.
// Copy: the same values in the same order, in any shapes, strides and types.
// SumRows: out [1, ...] is the sum of each row.
// Hadamard: the orthonormal Walsh-Hadamard transform of each row, whose length is a power of two.
struct OneInput {
  enum Slot : uint32_t { kOut, kInput };
};

// GetRows: out[:, i, j, k] = table[:, indices[i, j, k], j, k].
// SetRows: out[:, indices[i, j, k], j, k] = table[:, i, j, k], the indices broadcast over j and k.
// AddRows: out[:, i, j] = addend[:, i, j] + table[:, indices[i, j]].
struct Indexed {
  enum Slot : uint32_t { kOut, kTable, kIndices, kAddend };
  // kGetRows: the table is one shard of a larger table. Outputs whose index is in another shard are not
  // written.
  uint32_t rows_before = 0;
  uint32_t rows_after = 0;
};

// The indices of each row's first out.shape[0] values in sorted order. Equal values keep their order.
struct Sort {
  enum Slot : uint32_t { kOut, kInput };
  uint32_t descending;
};

// out[c, t, s] = the sum over i of input[t + i, c, s] * taps[i, c].
struct ShortConv {
  enum Slot : uint32_t { kOut, kInput, kTaps };
};

// The first slots of an op that carries a state from token to token. A sequence's state is one F32 row. With
// state rows, sequence s starts from row state_rows[s] of the state, and otherwise from row s. The new state
// is [values, sequences, snapshots], where snapshot k leaves out the last k tokens. Its rows may be rows of
// the state.
struct Recurrence {
  enum Slot : uint32_t { kOut, kNewState, kState, kStateRows, kFirstInput };
};

// ShortConv over tokens that are rows: input and out are [channels, tokens, sequences], and may be the same
// memory. The state holds each channel's last taps - 1 inputs, oldest first. The input is first multiplied by
// the optional factors.
struct CausalConv {
  static constexpr uint32_t kChannelMultiple = 64;
  enum Slot : uint32_t { kInput = Recurrence::kFirstInput, kFactors, kTaps };
  uint32_t applies_silu = 0;
};

// The gated delta rule. For each head and token, with S [key size, value size] starting from the state:
// S *= exp(gate); S += key * beta * (value - key . S); out = query . S / sqrt(size).
// Query and key are [size, key heads, tokens, s], repeated over value's heads and sequences; gate is
// [1 or size, heads, tokens, sequences]. A state is each head's S in turn.
struct DeltaNet {
  static constexpr uint32_t kMaxSize = 512;
  enum Slot : uint32_t { kValue = Recurrence::kFirstInput, kQuery, kKey, kGate, kBeta };
  // Each query and key is first multiplied by scale / sqrt(max(its sum of squares + epsilon, floor)).
  struct Norm {
    float scale = 0;  // 0 for none
    float epsilon = 0;
    float floor = 0;

    bool operator==(const Norm&) const = default;
  } norm;
  uint32_t oldest_snapshot_first = 0;
};

// The recurrence of Mamba, RWKV and gated linear attention. For each head and token, with S [key size, value
// size] starting from the state: S = S * decay + key * value; out = query . S * scale.
// Value and out are [value size, heads, tokens, sequences]. Query and key are [key size, groups, tokens,
// sequences], and adjacent heads share a group. Decay is [1 or key size, heads, tokens, sequences].
// At most one of these is given:
// - A bonus [key size, heads], for RWKV-6: out = query . (the old S + bonus * key * value) * scale.
// - Recall and feedback, shaped as the key, for RWKV-7: S also gains feedback * (recall . the old S).
// - Rates [key size, value size, heads], for Mamba-1: decay is shaped as the value, and S is multiplied by
//   exp(decay * rates).
struct LinearAttention {
  static constexpr uint32_t kMaxKeySize = 256;
  enum Slot : uint32_t {
    kValue = Recurrence::kFirstInput,
    kQuery,
    kKey,
    kDecay,
    kBonus,
    kRecall,
    kFeedback,
    kRates
  };
  float scale = 1;
  uint32_t row_for_each_key = 0;  // in a head's state, which otherwise has a row of keys for each value
};

// out = input where column - row is from `lowest` to `highest`, and elsewhere `fill`.
struct Band {
  enum Slot : uint32_t { kOut, kInput };
  int32_t lowest;
  int32_t highest;
  float fill = 0;
};

// How a window slides along the width, height and depth of an input that is padded at both ends.
struct Window {
  static constexpr uint32_t kMaxSpan = 1024;  // from a window's first value to its last
  static constexpr uint32_t kMaxStep = 1U << 16;
  using Axes = std::array<uint32_t, 3>;
  Axes size = {1, 1, 1};
  Axes stride = {1, 1, 1};
  Axes padding = {0, 0, 0};
  Axes dilation = {1, 1, 1};

  uint32_t span(uint32_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
};

// ggml's IM2COL, for some of the window's positions. Input is [width, height, depth, channels * images].
// Each row of out is the window at one position, [window's width, height, depth, channels]. Positions are
// counted along the width, height, depth and images, and out has those from `first` on.
struct Unfold {
  enum Slot : uint32_t { kOut, kInput };
  Window window;
  uint32_t first = 0;
};

// Reduces each position of a window over [width, height] to one value. A sum is weighted by `scale` and by
// the optional taps [window's width, height, b2, b3], which are broadcast over b2 and b3.
struct Pool {
  enum Slot : uint32_t { kOut, kInput, kTaps };
  enum class Kind : uint32_t { kSum, kMax, kCount } kind;
  Window window;
  float scale = 1;
};

// Interpolates between rows: row i of out lies at (i + offset) / scale - offset among the input's.
struct Resample {
  enum Slot : uint32_t { kOut, kInput };
  enum class Filter : uint32_t { kNearest, kLinear, kCubic, kAntialiased, kCount } filter;
  float scale;
  float offset;
};

}  // namespace hexatile::wire
