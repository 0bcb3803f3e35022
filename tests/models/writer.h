#pragma once

#include <ggml-cpp.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "base/status.h"

namespace hexatile::models {

// Values are drawn from a normal distribution.
struct Distribution {
  float mean = 0;
  float deviation = 1;
};

// Writes a GGUF file of seeded random weights, a tensor at a time, so that big files need little memory.
class Writer {
 public:
  explicit Writer(const std::string& architecture);

  // Keys are relative to the architecture: "block_count" is "llama.block_count".
  void count(const std::string& key, uint32_t value);
  void flag(const std::string& key, bool value);
  void real(const std::string& key, float value);
  void text(const std::string& key, const char* value);
  void counts(const std::string& key, const std::vector<int32_t>& values);
  void flags(const std::string& key, const std::vector<uint8_t>& values);

  // For keys that are not.
  gguf_context* header() const { return header_.get(); }

  // Any text can be tokenised, and any tokens print as valid UTF-8.
  void tokenizer(uint32_t vocabulary);

  void tensor(const std::string& name, ggml_type type, std::initializer_list<int64_t> extents,
              Distribution distribution);

  // A sparse file has a hole for its weights, which read as zeros and take no disk.
  Status write(const std::string& path, bool sparse = false) const;

 private:
  std::string full(const std::string& key) const { return architecture_ + "." + key; }

  std::string architecture_;
  gguf_context_ptr header_;
  ggml_context_ptr tensors_;
  std::vector<Distribution> distributions_;
};

}  // namespace hexatile::models
