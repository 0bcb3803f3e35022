// Vision encoders, for a language model of the default width. Their heads have 72 values.
#include <array>

#include "models/architectures.h"

namespace hexatile::models {
namespace {

constexpr uint32_t kPatch = 14;
constexpr uint32_t kPatches = 8;  // along each side
constexpr uint32_t kModelWidth = Shape{}.width;

void vision_transformer(Builder& b, const char* projector) {
  const Shape& s = b.shape();
  b.flag("has_vision_encoder", true);
  b.flag("use_gelu", true);
  b.text("projector_type", projector);
  b.count("vision.image_size", kPatch * kPatches);
  b.count("vision.patch_size", kPatch);
  b.count("vision.projection_dim", kModelWidth);
  b.count("vision.embedding_length", s.width);
  b.count("vision.feed_forward_length", s.hidden);
  b.count("vision.block_count", s.layers);
  b.count("vision.attention.head_count", s.heads);
  b.real("vision.attention.layer_norm_epsilon", 1e-6F);
  constexpr std::array<float, 3> kHalves = {0.5F, 0.5F, 0.5F};
  for (const char* key : {"clip.vision.image_mean", "clip.vision.image_std"})
    gguf_set_arr_data(b.header(), key, GGUF_TYPE_FLOAT32, kHalves.data(), kHalves.size());
  b.tensor("v.patch_embd.weight", GGML_TYPE_F16, {kPatch, kPatch, 3, s.width}, {0, 0.04F});
  b.layer_norm("v.post_ln");
  for (uint32_t layer = 0; layer < s.layers; ++layer) {
    const std::string stem = fmt::format("v.blk.{}.", layer);
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_out"})
      b.linear(stem + name, s.width, s.width);
    for (const char* name : {"ln1", "ln2"}) b.layer_norm(stem + name);
    b.linear(stem + "ffn_up", s.width, s.hidden);
    b.linear(stem + "ffn_down", s.hidden, s.width);
  }
}

}  // namespace

// Learned positions, and average pooling.
void gemma3_projector(Builder& b) {
  const uint32_t width = b.shape().width;
  vision_transformer(b, "gemma3");
  b.count("vision.projector.scale_factor", 2);
  b.bias("v.patch_embd", width);
  b.floats("v.position_embd.weight", {width, int64_t{kPatches} * kPatches}, {0, 0.3F});
  b.norm("mm.soft_emb_norm", width);
  b.matrix("mm.input_projection", kModelWidth, width);
}

// Images of any size, with RoPE along two axes.
void qwen2vl_projector(Builder& b) {
  const uint32_t width = b.shape().width;
  vision_transformer(b, "qwen2vl_merger");
  b.tensor("v.patch_embd.weight.1", GGML_TYPE_F16, {kPatch, kPatch, 3, width}, {0, 0.04F});
  b.linear("mm.0", 4 * width, 4 * width);
  b.linear("mm.2", 4 * width, kModelWidth);
}

}  // namespace hexatile::models
