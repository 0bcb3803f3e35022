#pragma once

#include <filesystem>

#include "accuracy/evaluate.h"

namespace hexatile::accuracy {

// What llama.cpp's CPU backend makes of a model and some tokens. Results are kept in a folder, by content.
class Reference {
 public:
  static Result<Reference> make(const std::string& model_path, const Tokens& tokens,
                                const std::filesystem::path& folder, uint32_t threads);

  // From the weights dequantised to F32, with an F32 cache.
  const Logits& logits() const { return logits_; }

  // The divergence from logits() of the CPU backend on the file itself, with the pass's cache and attention.
  Result<double> cpu_divergence(Pass pass) const;

 private:
  std::string model_path_;
  Tokens tokens_;
  std::string stem_;  // of this model's files in the folder
  Logits logits_;
};

}  // namespace hexatile::accuracy
