#pragma once

#include <array>
#include <cstdint>

// The ops, with the meaning of their tensor slots and parameters. Outputs take the first slots.
// Shapes are innermost first, as in ggml.
namespace hexatile::wire {

enum class Op : uint32_t {
  kMatmul,
  kAttention,
  kNorm,
  kRope,
  kBinary,
  kUnary,
  kGlu,
  kSoftmax,
  kCopy,
  kGetRows,
  kSetRows,
  kCount,
};

// glu(gate, up) = activation(min(gate, limit)) * (clamp(up, -limit, limit) + up_offset).
enum class Activation : uint32_t { kNone, kRelu, kGelu, kGeluErf, kSilu, kCount };

struct Glu {
  Activation activation = Activation::kNone;
  float slope = 1;  // kSilu is x * sigmoid(slope * x)
  float limit = 0;  // 0 for none
  float up_offset = 0;
};

// Up to three matrices times one input: out[i] = weights[i] * input + bias[i]. With a Glu there are two
// matrices, gate then up, and one output. The residual is added to out[0] last.
//
// Without expert ids, input is [K, tokens, b2, b3] and weights [K, N, w2, w3], broadcast over b2 and b3.
// With ids [used, tokens], weights are [K, N, experts], input [K, 1 or used, tokens], outputs
// [N, used, tokens] and biases [N, experts].
struct Matmul {
  static constexpr uint32_t kMaxMatrices = 3;
  enum Slot : uint32_t { kOut = 0, kWeights = 3, kBias = 6, kInput = 9, kResidual, kExpertIds };
  Glu glu;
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

}  // namespace hexatile::wire
