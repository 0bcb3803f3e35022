#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "runtime/engine.h"

namespace hexatile::test {

struct NetworkShape {
  static constexpr uint32_t kHeadSize = 64;

  uint32_t width = 128;
  uint32_t kv_heads = 1;
  uint32_t hidden = 256;
  uint32_t layers = 2;
  uint32_t vocabulary = 128;
  uint32_t cells = 64;
  uint32_t max_tokens = 32;
  bool recurrent = false;     // adds a state that each step overwrites
  bool zero_weights = false;  // for tests that only count
  Type cache = Type::kF16;
  bool rotated = false;  // adds the Hadamard transforms that llama.cpp puts around a quantised cache
};

// A Llama-like transformer, planned by hand as the plugin would: fused ops, a buffer of weights for each
// layer, and an input that the graph overwrites. Equal shapes have equal weights on every engine.
class Network {
 public:
  Network(runtime::Engine& engine, const NetworkShape& shape);

  const runtime::Plan& plan(uint32_t tokens);
  // Writes the inputs of the next tokens.
  void feed(uint32_t tokens);
  // Feeds and runs them, and returns their logits.
  Result<std::vector<float>> step(uint32_t tokens);
  // Starts a new request.
  void reset();
  // As if that many tokens had gone before.
  void fill_cache(uint32_t tokens);
  // Makes the next step write outside the KV cache.
  void jump_past_the_cache() { position_ = shape_.cells; }

 private:
  class Planner;

  std::unique_ptr<runtime::Buffer> allocate(size_t bytes);
  std::unique_ptr<runtime::Buffer> weights(const std::vector<std::pair<uint32_t, uint32_t>>& inputs_and_rows);

  runtime::Engine& engine_;
  NetworkShape shape_;
  std::vector<std::unique_ptr<runtime::Buffer>> weights_;  // the layers, then the output
  std::unique_ptr<runtime::Buffer> state_;
  std::unique_ptr<runtime::Buffer> compute_;
  std::map<uint32_t, runtime::Plan> plans_;
  uint32_t position_ = 0;
};

}  // namespace hexatile::test
