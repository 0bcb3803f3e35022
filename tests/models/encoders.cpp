// Models with an encoder.
#include "models/architectures.h"

namespace hexatile::models {
namespace {

constexpr uint32_t kDistanceBuckets = 32;

// T5 does not scale its attention, so its norms do.
void t5_attention(Builder& b, const std::string& stem, bool has_distances) {
  const Shape& s = b.shape();
  b.norm(stem + "attn_norm", s.width, 0.35F);
  for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_o"}) b.matrix(stem + name, s.width, s.width);
  if (has_distances) b.floats(stem + "attn_rel_b.weight", {s.heads, kDistanceBuckets}, {});
}

}  // namespace

void bert(Builder& b) {
  const Shape& s = b.shape();
  b.flag("attention.causal", false);
  gguf_set_val_u32(b.header(), "tokenizer.ggml.token_type_count", 2);
  b.matrix("token_embd", s.width, s.vocabulary);
  b.floats("token_types.weight", {s.width, 2}, {0, 0.05F});
  b.floats("position_embd.weight", {s.width, s.context}, {0, 0.05F});
  b.layer_norm("token_embd_norm");
  b.each_layer([&](uint32_t) {
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output"}) b.linear(name, s.width, s.width);
    b.layer_norm("attn_output_norm");
    b.linear("ffn_up", s.width, s.hidden);
    b.linear("ffn_down", s.hidden, s.width);
    b.layer_norm("layer_output_norm");
  });
}

void t5(Builder& b) {
  const Shape& s = b.shape();
  b.count("attention.relative_buckets_count", kDistanceBuckets);
  b.embeddings(true, "dec.output_norm");
  b.norm("enc.output_norm", s.width);
  for (uint32_t layer = 0; layer < s.layers; ++layer) {
    for (const std::string side : {"enc", "dec"}) {
      const std::string stem = fmt::format("{}.blk.{}.", side, layer);
      t5_attention(b, stem, layer == 0);
      if (side == "dec") t5_attention(b, stem + "cross_", false);
      b.norm(stem + "ffn_norm", s.width);
      b.matrix(stem + "ffn_gate", s.width, s.hidden);
      b.matrix(stem + "ffn_up", s.width, s.hidden);
      b.matrix(stem + "ffn_down", s.hidden, s.width);
    }
  }
}

}  // namespace hexatile::models
