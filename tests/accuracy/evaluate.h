#pragma once

#include <llama-cpp.h>

#include <span>
#include <string>
#include <vector>

#include "base/status.h"

namespace hexatile::accuracy {

using Tokens = std::vector<llama_token>;
using Logits = std::vector<float>;  // a row of the vocabulary's size for each token

// As a batch size: batches of 1, 2, 3, ... up to kLongestCycle tokens, and again.
inline constexpr uint32_t kCycle = 0;
inline constexpr uint32_t kLongestCycle = 70;

struct Pass {
  ggml_type cache = GGML_TYPE_F16;
  bool flash_attention = true;
  uint32_t batch = 512;
  uint32_t threads = 2;
};

struct Evaluation {
  Logits logits;
  uint32_t graph_splits = 0;
};

// Registers llama.cpp's CPU backend and no other, and keeps its log quiet unless `verbose`.
void start_llama(bool verbose);

// With no devices, the model stays on the CPU backend.
Result<llama_model_ptr> load_model(const std::string& path, std::vector<ggml_backend_dev_t> devices = {});

// The first `count` tokens of `text`, repeated if it is shorter; seeded random ones if it is empty.
Result<Tokens> make_tokens(const std::string& model_path, const std::string& text, uint32_t count);

Result<Evaluation> evaluate(llama_model& model, const Tokens& tokens, const Pass& pass);

// The mean over `rows` rows of KL(reference || logits). Not finite if a logit is not.
double mean_divergence(std::span<const float> reference, std::span<const float> logits, size_t rows);

}  // namespace hexatile::accuracy
