#pragma once

#include <filesystem>

#include "accuracy/evaluate.h"

namespace hexatile::accuracy {

struct Evaluation {
  double divergence = 0;  // the mean over the tokens
  uint32_t graph_splits = 0;
  double same_top_token;  // a share of the tokens
};

// The logits of llama.cpp's CPU backend, with a model's weights dequantised to F32 and an F32 cache. They are
// cached in a folder, by content, and read back a token at a time: 2,048 tokens' logits can take gigabytes.
class Reference {
 public:
  // Of the pass, only the threads and the adapter count.
  static Result<Reference> make(const std::string& model_path, const Tokens& tokens,
                                const std::filesystem::path& folder, const Pass& pass);

  Result<Evaluation> compare(llama_model& model, const Pass& pass) const;

  // The divergence of the CPU backend on the file itself, with the pass's cache and attention.
  Result<double> cpu_divergence(Pass pass) const;

 private:
  std::string model_path_;
  Tokens tokens_;
  std::string stem_;  // of this model's files in the folder
};

}  // namespace hexatile::accuracy
