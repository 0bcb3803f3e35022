#pragma once

#include <cstdint>

#include "runtime/npu/test_graph.h"

namespace hexatile::runtime::npu {

// Enough for a matmul and attention to go to HMX where there is one.
inline constexpr uint32_t kMatrixTrialTokens = 32;

// Of an output's largest value. Engines round activations differently, by well under a hundredth; broken
// hardware is off by the whole.
inline constexpr float kRoundingTolerance = 0.03F;

struct AttentionTrial {
  Type cache = Type::kF16;
  uint32_t tokens = 1;
  uint32_t cells = 64;
  uint32_t kv_heads = 1;  // each serves two query heads
  float tolerance = kRoundingTolerance;
  Trial::Pattern queries_and_keys;
};

// Causal attention of a cache's last tokens.
void add_attention(Trial& trial, const AttentionTrial& attention);

// A norm, a quantised matmul, an activation and attention.
Trial self_test(uint32_t tokens);

// Runs that on both engines, and says how the suspect failed or differed.
inline Status compare_engines(Engine& suspect, Engine& reference, uint32_t tokens, uint32_t rounds) {
  return self_test(tokens).compare(suspect, reference, rounds).status();
}

}  // namespace hexatile::runtime::npu
