#include "models/builder.h"

#include <cmath>

namespace hexatile::models {
namespace {

// Logits distribution this far, as a trained model's do: errors in flat logits would hardly show in their KL
// divergence.
constexpr float kLogitDeviation = 2;

// A decisive router gives little weight to the last expert chosen, which rounding can change.
constexpr float kRouterDeviation = 2;

float inverse_root(uint32_t size) { return 1 / std::sqrt(static_cast<float>(size)); }

}  // namespace

Builder::Builder(const std::string& architecture, const Shape& shape, const Format& format)
    : Writer(architecture), shape_(shape), format_(format) {
  count("block_count", shape.layers);
  count("context_length", shape.context);
  count("embedding_length", shape.width);
  count("feed_forward_length", shape.hidden);
  count("attention.head_count", shape.heads);
  count("attention.head_count_kv", shape.kv_heads);
  count("attention.key_length", shape.head_size);
  count("attention.value_length", shape.head_size);
  count("rope.dimension_count", shape.head_size);
  real("rope.freq_base", 500'000);
  real("attention.layer_norm_rms_epsilon", 1e-5F);
  if (shape.experts > 0) {
    count("expert_count", shape.experts);
    count("expert_used_count", shape.experts_used);
    count("expert_feed_forward_length", shape.hidden);
  }
  tokenizer(shape.vocabulary);
}

ggml_type Builder::type_of(std::string_view name, uint32_t inputs) const {
  const uint32_t eighth = shape_.layers / 8;
  const bool favoured_layer =
      layer_ < eighth || layer_ >= 7 * shape_.layers / 8 || (layer_ - eighth) % 3 == 2;
  ggml_type type = format_.matrices;
  if (name == "output" || name == "token_embd") type = format_.output;
  if (favoured_layer && (name == "attn_v" || name.starts_with("ffn_down"))) type = format_.sensitive;
  return inputs % ggml_blck_size(type) == 0 ? type : GGML_TYPE_Q8_0;
}

void Builder::matrix(std::string_view name, uint32_t inputs, uint32_t rows, uint32_t experts) {
  tensor(fmt::format("{}{}.weight", prefix_, name), type_of(name, inputs), {inputs, rows, experts},
         {0, inverse_root(inputs)});
}

void Builder::floats(std::string_view name, std::initializer_list<int64_t> extents,
                     Distribution distribution) {
  tensor(fmt::format("{}{}", prefix_, name), GGML_TYPE_F32, extents, distribution);
}

void Builder::norm(std::string_view name, uint32_t size, float gain) {
  floats(fmt::format("{}.weight", name), {size}, {gain, gain / 5});
}

void Builder::bias(std::string_view name, uint32_t size, uint32_t experts) {
  floats(fmt::format("{}.bias", name), {size, experts}, {0, 0.2F});
}

void Builder::linear(std::string_view name, uint32_t inputs, uint32_t rows) {
  matrix(name, inputs, rows);
  bias(name, rows);
}

void Builder::layer_norm(std::string_view name) {
  real("attention.layer_norm_epsilon", 1e-5F);
  norm(name, shape_.width);
  bias(name, shape_.width);
}

void Builder::embeddings(bool tied, std::string_view final_norm) {
  matrix("token_embd", shape_.width, shape_.vocabulary);
  // Gains of either sign keep a tied model from just predicting its input.
  floats(fmt::format("{}.weight", final_norm), {shape_.width}, {0, kLogitDeviation});
  if (!tied) matrix("output", shape_.width, shape_.vocabulary);
}

void Builder::attention(uint32_t head_size, uint32_t queries_per_head) {
  norm("attn_norm", shape_.width);
  matrix("attn_q", shape_.width, shape_.heads * head_size * queries_per_head);
  matrix("attn_k", shape_.width, shape_.kv_heads * head_size);
  matrix("attn_v", shape_.width, shape_.kv_heads * head_size);
  matrix("attn_output", shape_.heads * head_size, shape_.width);
}

void Builder::head_norms(uint32_t size, float gain) {
  norm("attn_q_norm", size, gain);
  norm("attn_k_norm", size);
}

void Builder::feed_forward(uint32_t hidden) {
  matrix("ffn_gate", shape_.width, hidden);
  matrix("ffn_up", shape_.width, hidden);
  matrix("ffn_down", hidden, shape_.width);
}

void Builder::experts() {
  floats("ffn_gate_inp.weight", {shape_.width, shape_.experts},
         {0, kRouterDeviation * inverse_root(shape_.width)});
  matrix("ffn_gate_exps", shape_.width, shape_.hidden, shape_.experts);
  matrix("ffn_up_exps", shape_.width, shape_.hidden, shape_.experts);
  matrix("ffn_down_exps", shape_.hidden, shape_.width, shape_.experts);
}

}  // namespace hexatile::models
