// State-space models and RWKV.
#include <functional>

#include "models/architectures.h"

namespace hexatile::models {
namespace {

constexpr uint32_t kTaps = 4;
constexpr uint32_t kRank = 32;  // of every low-rank projection
constexpr Distribution kShares{0.5F, 0.15F};
constexpr Distribution kDecayRates{-1, 0.15F};

void ssm_keys(Builder& b, uint32_t state_size, uint32_t steps) {
  b.count("ssm.conv_kernel", kTaps);
  b.count("ssm.inner_size", 2 * b.shape().width);
  b.count("ssm.state_size", state_size);
  b.count("ssm.time_step_rank", steps);
}

// The first layer of each period has no KV heads, and so is recurrent.
void hybrid_layers(Builder& b, const std::function<void()>& recurrent) {
  const Shape& s = b.shape();
  std::vector<int32_t> kv_heads(s.layers);
  for (uint32_t layer = s.period - 1; layer < s.layers; layer += s.period) kv_heads[layer] = s.kv_heads;
  b.counts("attention.head_count_kv", kv_heads);
  b.embeddings(true);
  b.each_layer([&](uint32_t layer) {
    kv_heads[layer] == 0 ? recurrent() : b.attention(s.head_size);
    b.norm("ffn_norm", s.width);
    b.feed_forward();
  });
}

constexpr uint32_t kMambaState = 16;

void mamba_mixer(Builder& b) {
  const uint32_t width = b.shape().width;
  b.norm("attn_norm", width);
  b.matrix("ssm_in", width, 4 * width);
  b.floats("ssm_conv1d.weight", {kTaps, 2 * width}, {0, 0.5F});
  b.bias("ssm_conv1d", 2 * width);
  b.matrix("ssm_x", 2 * width, kRank + 2 * kMambaState);
  b.matrix("ssm_dt", kRank, 2 * width);
  b.floats("ssm_dt.bias", {2 * width}, {-1.5F, 0.5F});
  b.floats("ssm_a", {kMambaState, 2 * width}, kDecayRates);
  b.floats("ssm_d", {2 * width}, kShares);
  b.matrix("ssm_out", 2 * width, width);
}

constexpr uint32_t kMamba2State = 128;
constexpr uint32_t kMamba2Groups = 2;

uint32_t mamba2_heads(const Builder& b) { return 2 * b.shape().width / b.shape().head_size; }

void mamba2_keys(Builder& b) {
  ssm_keys(b, kMamba2State, mamba2_heads(b));
  b.count("ssm.group_count", kMamba2Groups);
}

void mamba2_mixer(Builder& b) {
  const uint32_t width = b.shape().width;
  const uint32_t channels = 2 * width + 2 * kMamba2Groups * kMamba2State;
  b.norm("attn_norm", width);
  b.matrix("ssm_in", width, 2 * width + channels + mamba2_heads(b));
  b.floats("ssm_conv1d.weight", {kTaps, channels}, {0, 0.5F});
  b.bias("ssm_conv1d", channels);
  b.floats("ssm_dt.bias", {mamba2_heads(b)}, {-2, 0.5F});
  b.floats("ssm_a", {1, mamba2_heads(b)}, kDecayRates);
  b.floats("ssm_d", {1, mamba2_heads(b)}, kShares);
  b.floats("ssm_norm.weight", {2 * width / kMamba2Groups, kMamba2Groups}, {1, 0.2F});
  b.matrix("ssm_out", 2 * width, width);
}

void time_mix_projections(Builder& b) {
  for (const char* name : {"time_mix_key", "time_mix_value", "time_mix_receptance", "time_mix_output"})
    b.matrix(name, b.shape().width, b.shape().width);
}

void low_rank(Builder& b, const std::string& name) {
  b.matrix(name + "1", b.shape().width, kRank);
  b.matrix(name + "2", kRank, b.shape().width);
}

void rwkv6_keys(Builder& b) {
  b.count("time_mix_extra_dim", kRank);
  b.count("time_decay_extra_dim", kRank);
}

void rwkv6_time_mix(Builder& b) {
  const uint32_t width = b.shape().width;
  b.matrix("time_mix_w1", width, 5 * kRank);
  b.floats("time_mix_w2.weight", {kRank, width, 5}, {0, 0.03F});
  b.floats("time_mix_lerp_x.weight", {width}, kShares);
  b.floats("time_mix_lerp_fused.weight", {width, 1, 1, 5}, kShares);
  b.floats("time_mix_decay.weight", {width}, {-2, 0.5F});
  low_rank(b, "time_mix_decay_w");
  b.matrix("time_mix_gate", width, width);
  time_mix_projections(b);
}

// What RWKV-6 and RWKV-7 share.
void rwkv_layers(Builder& b, const std::function<void()>& own_tensors) {
  const Shape& s = b.shape();
  b.count("wkv.head_size", s.head_size);
  b.embeddings(false);
  b.bias("output_norm", s.width);
  b.layer_norm("token_embd_norm");
  b.each_layer([&](uint32_t) {
    for (const char* name : {"attn_norm", "attn_norm_2", "time_mix_ln"}) b.layer_norm(name);
    b.floats("channel_mix_lerp_k.weight", {s.width}, kShares);
    b.matrix("channel_mix_key", s.width, s.hidden);
    b.matrix("channel_mix_value", s.hidden, s.width);
    own_tensors();
  });
}

}  // namespace

void mamba(Builder& b) {
  ssm_keys(b, kMambaState, kRank);
  b.embeddings(true);
  b.each_layer([&](uint32_t) { mamba_mixer(b); });
}

void jamba(Builder& b) {
  ssm_keys(b, kMambaState, kRank);
  hybrid_layers(b, [&] {
    mamba_mixer(b);
    b.norm("ssm_dt_norm", kRank);
    b.norm("ssm_b_norm", kMambaState);
    b.norm("ssm_c_norm", kMambaState);
  });
}

void mamba2(Builder& b) {
  mamba2_keys(b);
  b.embeddings(true);
  b.each_layer([&](uint32_t) { mamba2_mixer(b); });
}

void granite_hybrid(Builder& b) {
  mamba2_keys(b);
  hybrid_layers(b, [&] { mamba2_mixer(b); });
}

void rwkv6(Builder& b) {
  const Shape& s = b.shape();
  rwkv6_keys(b);
  rwkv_layers(b, [&] {
    rwkv6_time_mix(b);
    b.floats("time_mix_first.weight", {s.head_size, s.width / s.head_size}, kShares);
    b.floats("channel_mix_lerp_r.weight", {s.width}, kShares);
    b.matrix("channel_mix_receptance", s.width, s.width);
  });
}

// Qwen2 with gated linear attention.
void rwkv6_qwen2(Builder& b) {
  rwkv6_keys(b);
  b.count("wkv.head_size", b.shape().head_size);
  b.count("token_shift_count", 1);
  b.embeddings(false);
  b.each_layer([&](uint32_t) {
    b.norm("attn_norm", b.shape().width);
    rwkv6_time_mix(b);
    b.norm("ffn_norm", b.shape().width);
    b.feed_forward();
  });
}

void rwkv7(Builder& b) {
  const uint32_t width = b.shape().width;
  for (const char* key : {"decay", "iclr", "value_residual_mix", "gate"})
    b.count(fmt::format("attention.{}_lora_rank", key), kRank);
  rwkv_layers(b, [&] {
    for (const char* name : {"time_mix_w", "time_mix_a", "time_mix_v", "time_mix_g"}) low_rank(b, name);
    for (const char* name : {"w0", "a0", "v0", "r_k"})
      b.floats(fmt::format("time_mix_{}.weight", name), {width}, {0, 0.2F});
    for (const char* name : {"k_k", "k_a"}) b.norm(fmt::format("time_mix_{}", name), width);
    b.floats("time_mix_lerp_fused.weight", {width, 1, 1, 6}, kShares);
    time_mix_projections(b);
  });
}

}  // namespace hexatile::models
