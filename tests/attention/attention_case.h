#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/engine.h"

namespace hexatile::testing {

// One attention, laid out as llama.cpp does. The tokens are the last of the `used` cells.
struct Spec {
  uint32_t tokens = 1;
  uint32_t cells = 256;
  uint32_t used = 200;
  uint32_t heads = 4;
  uint32_t kv_heads = 2;
  uint32_t key_size = 64;
  uint32_t value_size = 64;
  uint32_t sequences = 1;
  Type key_type = Type::kF16;
  Type value_type = Type::kF16;
  bool heads_apart = false;  // each head's cells side by side, as in ggml's own tests
  uint32_t mask_heads = 1;   // 0 for no mask
  uint32_t window = 0;
  float soft_cap = 0;
  bool sinks = false;
  bool alibi = false;
  uint16_t query_rotation = 0;
  uint16_t out_rotation = 0;
  Type out_type = Type::kF32;
  uint32_t seed = 1;

  // These replace the causal mask, and alter the random values in [-1, 1].
  std::function<float(uint32_t token, uint32_t cell, uint32_t head)> mask;
  using Filter = std::function<float(float value, uint32_t token_or_cell, uint32_t index)>;
  Filter query, key, value;
};

// A Spec's tensors in an engine's memory. Cells that no token sees hold NaN, infinities and junk.
class AttentionCase {
 public:
  AttentionCase(runtime::Engine& engine, Spec spec);

  device::Operands& operands() { return operands_; }
  runtime::Buffer* buffer() const { return buffer_.get(); }
  Result<runtime::Plan> plan(const device::Target& target) const;
  std::vector<float> output() const;

  // The largest distance from a double-precision reference, relative to the weighted mean magnitude of the
  // values. Infinite if an output is not finite. It checks every `step`th token, and the last.
  double error(const std::vector<float>& output, uint32_t step = 1) const;
  // Of the cells that some token sees.
  uint64_t needed_cache_bytes() const;

 private:
  float mask_at(uint32_t token, uint32_t cell, uint32_t head) const;
  bool is_seen(uint32_t cell) const;
  std::vector<float> fill_cache(const device::View& view, const Spec::Filter& filter);
  std::vector<double> weights(uint32_t sequence, uint32_t token, uint32_t head) const;
  float random();

  Spec spec_;
  device::Operands operands_{};
  std::unique_ptr<runtime::Buffer> buffer_;
  std::vector<float> queries_, keys_, values_, sinks_;
  uint32_t state_;
};

}  // namespace hexatile::testing
