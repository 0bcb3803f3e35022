#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace hexatile::tool {

// The header of a GGUF model whose parts are all there.
class ModelFile {
 public:
  enum class Extent : uint8_t { kWhole, kHeaderOnly };

  static Result<ModelFile> open(const std::string& path, Extent needed = Extent::kWhole);

  const std::string& architecture() const { return architecture_; }

  // The numbers or flags under the architecture's name, such as "block_count": one, one per layer, or none.
  std::vector<uint64_t> counts(std::string_view key) const;
  // The largest of them.
  std::optional<uint64_t> count(std::string_view key) const;

  // Of the array with this whole name; 0 if there is none.
  uint64_t length_of(const char* key) const;

  // Of all parts, without data.
  const std::vector<ggml_tensor>& tensors() const { return tensors_; }

 private:
  gguf_context_ptr header_;
  std::string architecture_;
  std::vector<ggml_tensor> tensors_;
};

}  // namespace hexatile::tool
