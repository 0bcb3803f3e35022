#pragma once

#include <llama-cpp.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"

namespace hexatile::accuracy {

using Tokens = std::vector<llama_token>;
// Takes the logits of each token in turn.
using LogitSink = std::function<void(std::span<const float> row)>;

// As a batch size: batches of 1, 2, 3, ... up to kLongestCycle tokens, and again.
inline constexpr uint32_t kCycle = 0;
inline constexpr uint32_t kLongestCycle = 70;

struct Pass {
  ggml_type cache = GGML_TYPE_F16;
  bool flash_attention = true;
  uint32_t batch = 512;
  uint32_t threads = 2;
  std::string adapter;  // a LoRA file, or empty
};

// Registers llama.cpp's CPU backend and no other, and keeps its log quiet unless `verbose`.
void start_llama(bool verbose);

// With no devices, the model stays on the CPU backend.
Result<llama_model_ptr> load_model(const std::string& path, std::vector<ggml_backend_dev_t> devices = {});

// The first `count` tokens of `text`, or seeded random ones if there is no text.
Result<Tokens> make_tokens(const std::string& model_path, const std::optional<std::string>& text,
                           uint32_t count);

// Returns the graph's splits. Tokens beyond the model's trained context begin a new context. An encoder
// takes the first few tokens as its input. A model that has no logits, such as BERT, gives each token's
// embedding in their place.
Result<uint32_t> evaluate(llama_model& model, const Tokens& tokens, const Pass& pass, const LogitSink& sink);

// KL(reference || logits) for one token. Not finite if a logit is not.
double divergence(std::span<const float> reference, std::span<const float> logits);

}  // namespace hexatile::accuracy
