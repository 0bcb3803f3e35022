#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace hexatile::cli {

// The header of a GGUF model whose parts are all there, and whole.
class ModelFile {
 public:
  static Result<ModelFile> open(const std::string& path);

  // A number under the architecture's name, such as "block_count". Of one per layer, the largest.
  std::optional<uint64_t> count(std::string_view key) const;

  // Of keys and values, in every kind of layer. Empty for a model without attention.
  std::vector<uint64_t> head_sizes() const;

 private:
  gguf_context_ptr header_;
  std::string architecture_;
};

}  // namespace hexatile::cli
