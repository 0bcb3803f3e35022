#include "models/architectures.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace hexatile::models {
namespace {

// RoPE divides each frequency by one of these.
constexpr Distribution kFrequencyFactors{2, 0.25F};

void llama(Builder& b) {
  const Shape& s = b.shape();
  b.embeddings(true);
  b.floats("rope_freqs.weight", {s.head_size / 2}, kFrequencyFactors);
  b.each_layer([&](uint32_t) {
    b.attention(s.head_size);
    b.norm("ffn_norm", s.width);
    b.feed_forward();
  });
}

// Qwen3, Qwen3-MoE and OLMoE, which normalises all heads together.
void normed_queries(Builder& b, uint32_t norm_size) {
  const Shape& s = b.shape();
  b.embeddings(s.experts == 0);
  b.each_layer([&](uint32_t) {
    b.attention(s.head_size);
    b.head_norms(norm_size);
    b.norm("ffn_norm", s.width);
    s.experts > 0 ? b.experts() : b.feed_forward();
  });
}

void qwen3(Builder& b) { normed_queries(b, b.shape().head_size); }
void olmoe(Builder& b) { normed_queries(b, b.shape().width); }

constexpr uint32_t kDeltaTaps = 4;

void gated_delta_net(Builder& b) {
  const Shape& s = b.shape();
  const uint32_t width = s.width;
  const uint32_t values = s.delta_state * s.delta_value_heads;
  const uint32_t channels = 2 * s.delta_state * s.delta_heads + values;
  b.norm("attn_norm", width);
  b.matrix("attn_qkv", width, channels);
  b.matrix("attn_gate", width, values);
  b.floats("ssm_conv1d.weight", {kDeltaTaps, channels}, {0, 0.5F});
  b.bias("ssm_dt", s.delta_value_heads);
  b.floats("ssm_a", {s.delta_value_heads}, {-0.2F, 0.04F});
  b.matrix("ssm_alpha", width, s.delta_value_heads);
  b.matrix("ssm_beta", width, s.delta_value_heads);
  b.norm("ssm_norm", s.delta_state);
  b.matrix("ssm_out", values, width);
}

void qwen35(Builder& b) {
  const Shape& s = b.shape();
  b.count("full_attention_interval", s.period);
  const bool is_real = s.head_size == 256;
  b.count("rope.dimension_count", is_real ? 64 : 32);
  b.counts("rope.dimension_sections", is_real ? std::vector{11, 11, 10, 0} : std::vector{6, 5, 5, 0});
  b.count("ssm.conv_kernel", kDeltaTaps);
  b.count("ssm.state_size", s.delta_state);
  b.count("ssm.group_count", s.delta_heads);
  b.count("ssm.time_step_rank", s.delta_value_heads);
  b.count("ssm.inner_size", s.delta_state * s.delta_value_heads);
  b.embeddings(true);
  b.each_layer([&](uint32_t layer) {
    if ((layer + 1) % s.period != 0) {
      gated_delta_net(b);
    } else {
      b.attention(s.head_size, 2);  // a gate comes with each query
      b.head_norms(s.head_size);
    }
    b.norm("post_attention_norm", s.width);
    b.feed_forward();
  });
}

void gemma_layer(Builder& b, uint32_t head_size, float query_gain, uint32_t hidden) {
  b.attention(head_size);
  b.head_norms(head_size, query_gain);
  for (const char* name : {"post_attention_norm", "ffn_norm", "post_ffw_norm"}) b.norm(name, b.shape().width);
  b.feed_forward(hidden);
}

void gemma3(Builder& b) {
  b.count("attention.sliding_window", b.shape().window);
  b.count("attention.sliding_window_pattern", b.shape().period);
  b.embeddings(true);
  b.each_layer([&](uint32_t) { gemma_layer(b, b.shape().head_size, 1, b.shape().hidden); });
}

// Per-layer embeddings, smaller heads in windowed layers, and last layers that reuse earlier ones' cache.
void gemma4(Builder& b) {
  const Shape& s = b.shape();
  std::vector<uint8_t> windowed(s.layers);
  for (uint32_t layer = 0; layer < s.layers; ++layer) windowed[layer] = (layer + 1) % s.period != 0 ? 1 : 0;
  b.flags("attention.sliding_window_pattern", windowed);
  b.count("attention.sliding_window", b.shape().window);
  const uint32_t shared = std::min(s.shared_layers, s.layers - std::min(s.layers, s.period));
  b.count("attention.shared_kv_layers", shared);
  std::vector<int32_t> hidden(s.layers, s.hidden);
  if (s.shared_hidden != 0) {
    std::fill_n(hidden.rbegin(), shared, s.shared_hidden);
    b.counts("feed_forward_length", hidden);
  }
  for (const char* key :
       {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"}) {
    b.count(key, s.head_size / 2);
  }
  b.count("embedding_length_per_layer_input", s.per_layer_width);
  b.real("final_logit_softcapping", 30);
  b.embeddings(true);
  b.floats("rope_freqs.weight", {s.head_size / 2}, kFrequencyFactors);
  b.matrix("per_layer_token_embd", s.per_layer_width * s.layers, s.vocabulary);
  b.matrix("per_layer_model_proj", s.width, s.per_layer_width * s.layers);
  b.norm("per_layer_proj_norm", s.per_layer_width);
  b.each_layer([&](uint32_t layer) {
    const uint32_t head_size = windowed[layer] != 0 ? s.head_size / 2 : s.head_size;
    // Attention itself is unscaled.
    gemma_layer(b, head_size, 1 / std::sqrt(static_cast<float>(head_size)), hidden[layer]);
    b.matrix("inp_gate", s.width, s.per_layer_width);
    b.matrix("proj", s.per_layer_width, s.width);
    b.norm("post_norm", s.width);
    b.floats("layer_output_scale.weight", {1}, {0.9F, 0.05F});
  });
}

// Fused projections and LongRoPE.
void phi3(Builder& b) {
  const Shape& s = b.shape();
  b.count("rope.scaling.original_context_length", s.context / 2);
  b.real("rope.scaling.attn_factor", 1.19F);
  b.embeddings(false);
  b.floats("rope_factors_long.weight", {s.head_size / 2}, kFrequencyFactors);
  b.floats("rope_factors_short.weight", {s.head_size / 2}, kFrequencyFactors);
  b.each_layer([&](uint32_t) {
    b.norm("attn_norm", s.width);
    b.matrix("attn_qkv", s.width, (s.heads + 2 * s.kv_heads) * s.head_size);
    b.matrix("attn_output", s.width, s.width);
    b.norm("ffn_norm", s.width);
    b.matrix("ffn_up", s.width, 2 * s.hidden);
    b.matrix("ffn_down", s.hidden, s.width);
  });
}

// LFM2 and LFM2-MoE. A layer without KV heads is a short convolution.
void lfm2(Builder& b) {
  constexpr uint32_t kTaps = 3;
  constexpr uint32_t kSigmoidGating = 2;
  const Shape& s = b.shape();
  std::vector<int32_t> kv_heads(s.layers);
  // With a period of 3, these are LFM2-1.2B's: every third layer up to 8, and then every second.
  for (uint32_t layer = s.period - 1; layer < s.layers; layer += layer < 8 ? s.period : 2)
    kv_heads[layer] = s.kv_heads;
  b.counts("attention.head_count_kv", kv_heads);
  b.count("shortconv.l_cache", kTaps);
  if (s.experts > 0) {
    b.count("leading_dense_block_count", 1);
    b.count("expert_gating_func", kSigmoidGating);
  }
  b.embeddings(true, "token_embd_norm");
  b.each_layer([&](uint32_t layer) {
    if (kv_heads[layer] > 0) {
      b.attention(s.head_size);
      b.head_norms(s.head_size);
    } else {
      b.norm("attn_norm", s.width);
      b.matrix("shortconv.in_proj", s.width, 3 * s.width);
      b.floats("shortconv.conv.weight", {kTaps, s.width}, {0, 0.5F});
      b.matrix("shortconv.out_proj", s.width, s.width);
    }
    b.norm("ffn_norm", s.width);
    if (s.experts == 0 || layer == 0) return b.feed_forward();
    b.experts();
    b.bias("exp_probs_b", s.experts);
  });
}

// Biases everywhere, attention sinks, YaRN and a sliding window in every other layer.
void gpt_oss(Builder& b) {
  const Shape& s = b.shape();
  b.count("attention.sliding_window", b.shape().window);
  b.text("rope.scaling.type", "yarn");
  b.real("rope.scaling.factor", 4);
  b.count("rope.scaling.original_context_length", s.context / 4);
  b.embeddings(false);
  b.each_layer([&](uint32_t) {
    b.attention(s.head_size);
    b.bias("attn_q", s.heads * s.head_size);
    b.bias("attn_k", s.kv_heads * s.head_size);
    b.bias("attn_v", s.kv_heads * s.head_size);
    b.bias("attn_output", s.width);
    b.floats("attn_sinks.weight", {s.heads}, {1, 1});
    b.norm("post_attention_norm", s.width);
    b.experts();
    b.bias("ffn_gate_inp", s.experts);
    b.bias("ffn_gate_exps", s.hidden, s.experts);
    b.bias("ffn_up_exps", s.hidden, s.experts);
    b.bias("ffn_down_exps", s.width, s.experts);
  });
}

// Latent attention, and a shared expert after a dense first layer.
void deepseek2(Builder& b) {
  constexpr uint32_t kRank = 128;
  constexpr uint32_t kRotated = 32;
  const Shape& s = b.shape();
  for (const char* key : {"attention.q_lora_rank", "attention.kv_lora_rank", "attention.value_length"})
    b.count(key, kRank);
  b.count("attention.key_length", kRank + kRotated);
  b.count("attention.key_length_mla", s.head_size + kRotated);
  b.count("attention.value_length_mla", s.head_size);
  b.count("rope.dimension_count", kRotated);
  b.count("leading_dense_block_count", 1);
  b.count("expert_shared_count", 1);
  b.embeddings(false);
  b.each_layer([&](uint32_t layer) {
    b.norm("attn_norm", s.width);
    b.matrix("attn_q_a", s.width, kRank);
    b.norm("attn_q_a_norm", kRank);
    b.matrix("attn_q_b", kRank, s.heads * (s.head_size + kRotated));
    b.matrix("attn_kv_a_mqa", s.width, kRank + kRotated);
    b.norm("attn_kv_a_norm", kRank);
    b.matrix("attn_k_b", s.head_size, kRank, s.heads);
    b.matrix("attn_v_b", kRank, s.head_size, s.heads);
    b.matrix("attn_output", s.heads * s.head_size, s.width);
    b.norm("ffn_norm", s.width);
    if (layer == 0) return b.feed_forward();
    b.experts();
    b.matrix("ffn_gate_shexp", s.width, s.hidden);
    b.matrix("ffn_up_shexp", s.width, s.hidden);
    b.matrix("ffn_down_shexp", s.hidden, s.width);
  });
}

// GPT-2's layers, with layer norms and a bias on every matrix.
void biased_layers(Builder& b) {
  const Shape& s = b.shape();
  b.embeddings(true);
  b.bias("output_norm", s.width);
  b.each_layer([&](uint32_t) {
    b.layer_norm("attn_norm");
    b.linear("attn_qkv", s.width, 3 * s.width);
    b.linear("attn_output", s.width, s.width);
    b.layer_norm("ffn_norm");
    b.linear("ffn_up", s.width, s.hidden);
    b.linear("ffn_down", s.hidden, s.width);
  });
}

void gpt2(Builder& b) {
  b.floats("position_embd.weight", {b.shape().width, b.shape().context}, {0, 0.05F});
  biased_layers(b);
}

// ALiBi.
void bloom(Builder& b) {
  b.layer_norm("token_embd_norm");
  biased_layers(b);
}

// xIELU.
void apertus(Builder& b) {
  const Shape& s = b.shape();
  for (const auto& [key, value] :
       {std::pair{"alpha_n", 0.3F}, {"alpha_p", -0.5F}, {"beta", 0.5F}, {"eps", -1e-6F}})
    gguf_set_val_f32(b.header(), fmt::format("xielu.{}", key).c_str(), value);
  b.embeddings(false);
  b.each_layer([&](uint32_t) {
    b.attention(s.head_size);
    b.head_norms(s.head_size);
    b.norm("ffn_norm", s.width);
    b.matrix("ffn_up", s.width, s.hidden);
    b.matrix("ffn_down", s.hidden, s.width);
  });
}

// An adapter for every matrix of the layers of `llama`. Adapters are F16 whatever the model's format.
void llama_adapter(Builder& b) {
  constexpr uint32_t kRank = 8;
  const Shape& s = b.shape();
  gguf_set_val_str(b.header(), "general.type", "adapter");
  gguf_set_val_str(b.header(), "adapter.type", "lora");
  gguf_set_val_f32(b.header(), "adapter.lora.alpha", kRank);
  b.each_layer([&](uint32_t layer) {
    const auto adapt = [&](const char* name, uint32_t inputs, uint32_t rows) {
      const std::string stem = fmt::format("blk.{}.{}.weight.lora_", layer, name);
      b.tensor(stem + "a", GGML_TYPE_F16, {inputs, kRank}, {0, 1 / std::sqrt(static_cast<float>(inputs))});
      b.tensor(stem + "b", GGML_TYPE_F16, {kRank, rows}, {0, 0.15F});
    };
    adapt("attn_q", s.width, s.heads * s.head_size);
    for (const char* name : {"attn_k", "attn_v"}) adapt(name, s.width, s.kv_heads * s.head_size);
    adapt("attn_output", s.heads * s.head_size, s.width);
    for (const char* name : {"ffn_gate", "ffn_up"}) adapt(name, s.width, s.hidden);
    adapt("ffn_down", s.hidden, s.width);
  });
}

// With most experts in use the last one has little weight, so chance changes of routing do not swamp the
// errors.
constexpr Shape kTinyExperts{.hidden = 256, .experts = 8, .experts_used = 6};

// clang-format off
constexpr Shape gemma4_e2b(uint32_t shared_layers) {
  return {.layers = 35, .width = 1536, .heads = 8, .kv_heads = 1, .head_size = 512, .hidden = 6144,
          .vocabulary = 262144, .context = 131072, .window = 512, .period = 5, .shared_layers = shared_layers,
          .per_layer_width = 256, .shared_hidden = 12288};
}

constexpr auto kModels = std::to_array<Model>({
    {"llama", "llama", llama, {}},
    {"qwen3", "qwen3", qwen3, {.head_size = 128}},
    {"qwen3moe", "qwen3moe", qwen3, kTinyExperts},
    {"qwen35", "qwen35", qwen35, {}},
    {"gemma3", "gemma3", gemma3, {.heads = 2, .kv_heads = 1, .head_size = 256}},
    {"gemma4", "gemma4", gemma4, {.layers = 4, .heads = 2, .kv_heads = 1, .head_size = 128, .hidden = 256}},
    {"phi3", "phi3", phi3, {.width = 384, .kv_heads = 4, .head_size = 96}},
    {"olmoe", "olmoe", olmoe, {.kv_heads = 4, .hidden = 256, .experts = 8, .experts_used = 6}},
    {"lfm2", "lfm2", lfm2, {}},
    {"lfm2moe", "lfm2moe", lfm2, kTinyExperts},
    {"gpt-oss", "gpt-oss", gpt_oss, kTinyExperts},
    {"deepseek2", "deepseek2", deepseek2, {.kv_heads = 1, .hidden = 256, .experts = 8, .experts_used = 6}},
    {"gpt2", "gpt2", gpt2, {.kv_heads = 4, .context = 512}},
    {"bloom", "bloom", bloom, {.kv_heads = 4}},
    {"apertus", "apertus", apertus, {}},
    {"mamba", "mamba", mamba, {}},
    {"jamba", "jamba", jamba, {}},
    {"mamba2", "mamba2", mamba2, {.heads = 8}},
    {"granitehybrid", "granitehybrid", granite_hybrid, {}},
    {"rwkv6", "rwkv6", rwkv6, {.kv_heads = 4}},
    {"rwkv6qwen2", "rwkv6qwen2", rwkv6_qwen2, {.kv_heads = 4}},
    {"rwkv7", "rwkv7", rwkv7, {}},
    {"bert", "bert", bert, {.heads = 8, .kv_heads = 8, .head_size = 32, .context = 512}},
    {"t5", "t5", t5, {.kv_heads = 4}},
    {"llama-lora", "llama", llama_adapter, {}},
    {"gemma3-mmproj", "clip", gemma3_projector, {.width = 144, .heads = 2, .hidden = 304}},
    {"qwen2vl-mmproj", "clip", qwen2vl_projector, {.width = 144, .heads = 2, .hidden = 304}},
    {"llama-head80", "llama", llama, {.width = 320, .head_size = 80}},
    {"llama-3.2-1b", "llama", llama,
     {.layers = 16, .width = 2048, .heads = 32, .kv_heads = 8, .hidden = 8192, .vocabulary = 128256,
      .context = 131072}},
    {"olmoe-1b-7b", "olmoe", olmoe,
     {.layers = 16, .width = 2048, .heads = 16, .kv_heads = 16, .head_size = 128, .hidden = 1024, .experts = 64,
      .experts_used = 8, .vocabulary = 50304}},
    {"gemma3-12b", "gemma3", gemma3,
     {.layers = 48, .width = 3840, .heads = 16, .kv_heads = 8, .head_size = 256, .hidden = 15360,
      .vocabulary = 262144, .context = 131072, .window = 1024, .period = 6}},
    {"gemma4-e4b", "gemma4", gemma4,
     {.layers = 42, .width = 2560, .heads = 8, .kv_heads = 2, .head_size = 512, .hidden = 10240,
      .vocabulary = 262144, .context = 131072, .window = 512, .period = 6, .shared_layers = 18,
      .per_layer_width = 256}},
    {"qwen35-4b", "qwen35", qwen35,
     {.layers = 32, .width = 2560, .heads = 16, .kv_heads = 4, .head_size = 256, .hidden = 9216,
      .vocabulary = 248320, .context = 262144, .period = 4, .delta_state = 128, .delta_heads = 16,
      .delta_value_heads = 32}},
    {"qwen35-0.8b", "qwen35", qwen35,
     {.layers = 24, .width = 1024, .heads = 8, .kv_heads = 2, .head_size = 256, .hidden = 3584,
      .vocabulary = 248320, .context = 262144, .period = 4, .delta_state = 128, .delta_heads = 16,
      .delta_value_heads = 16}},
    {"qwen3-4b", "qwen3", qwen3,
     {.layers = 36, .width = 2560, .heads = 32, .kv_heads = 8, .head_size = 128, .hidden = 9728,
      .vocabulary = 151936, .context = 40960}},
    {"lfm2-1.2b", "lfm2", lfm2,
     {.layers = 16, .width = 2048, .heads = 32, .kv_heads = 8, .hidden = 8192, .vocabulary = 65536,
      .context = 128000, .period = 3}},
    {"gemma4-e2b", "gemma4", gemma4, gemma4_e2b(20)},
    {"gemma4-e2b-unshared", "gemma4", gemma4, gemma4_e2b(0)},
});
// clang-format on

}  // namespace

std::span<const Model> all_models() { return kModels; }

}  // namespace hexatile::models
