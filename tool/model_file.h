#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace hexatile::tool {

// The header of a GGUF model. Opening it checks that no part is missing or truncated.
class ModelFile {
 public:
  static Result<ModelFile> open(const std::string& path);

  const std::string& architecture() const { return architecture_; }

  // The integers or flags of "ARCHITECTURE.key": one, one per layer, or none.
  std::vector<uint64_t> counts(std::string_view key) const;
  // The largest of them.
  std::optional<uint64_t> count(std::string_view key) const;

  // The length of the array with this full key, or 0.
  uint64_t length_of(const char* key) const;

  // The tensors of all parts, without their data.
  const std::vector<ggml_tensor>& tensors() const { return tensors_; }

 private:
  gguf_context_ptr header_;
  std::string architecture_;
  std::vector<ggml_tensor> tensors_;
};

}  // namespace hexatile::tool
