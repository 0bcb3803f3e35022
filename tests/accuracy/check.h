#pragma once

#include <string>
#include <vector>

#include "accuracy/evaluate.h"

namespace hexatile::accuracy {

struct Options {
  std::vector<std::string> models;
  std::vector<uint32_t> batches = {1, 512};
  std::vector<ggml_type> caches = {GGML_TYPE_F16};
  bool flash_attention = true;
  uint32_t tokens = 0;  // 0 for the default
  uint32_t threads = 2;
  uint32_t max_splits = 2;
  std::string text_path;
  std::string adapter;
  std::string references;
  std::string plugin;
  bool verbose = false;
};

// Prints a line for each model, cache type and batch size. True if every one is within the bound.
Result<bool> check(const Options& options);

}  // namespace hexatile::accuracy
