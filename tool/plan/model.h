#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tool/model_file.h"
#include "tool/plan/companions.h"

namespace hexatile::tool::plan {

struct Layer {
  uint64_t weight_bytes = 0;  // on our device
  uint64_t key_width = 0;     // values added to the KV cache for each token
  uint64_t value_width = 0;
  uint64_t state_bytes = 0;  // recurrent, for one sequence
  bool windowed = false;
};

// Work that runs on llama.cpp's CPU backend instead of our device.
struct Fallback {
  std::string what;
  std::string why;
};

// What a model's header implies for memory and speed.
struct Model {
  std::string path;
  std::string architecture;    // printable
  bool is_draft_head = false;  // it predicts tokens for another model, and cannot run alone
  uint64_t file_bytes = 0;     // of all tensors
  uint64_t parameters = 0;
  uint64_t trained_context = 0;
  uint64_t vocabulary = 0;
  uint64_t merges = 0;  // of the tokenizer
  uint64_t width = 0;
  uint64_t heads = 0;
  uint64_t kv_heads = 0;  // the largest of any layer
  uint64_t window = 0;
  uint64_t experts = 0;
  uint64_t experts_used = 0;
  std::set<uint64_t> head_sizes;  // of keys and values, in every kind of layer; empty without attention
  std::vector<Layer> layers;

  uint64_t output_bytes = 0;    // on our device, outside the layers
  uint64_t lookup_bytes = 0;    // embedding tables, of which a token needs one row
  uint64_t tied_bytes = 0;      // the embedding table, if the same copy serves as the output layer
  uint64_t declined_bytes = 0;  // matrices that our device does not take
  uint64_t largest_tensor_bytes = 0;
  uint64_t bytes_per_token = 0;  // the weights that decoding reads

  // Floats for each token of a batch.
  uint64_t input_width = 0;
  uint64_t activation_width = 0;  // the peak inside the layers

  bool shares_embeddings = true;  // false if llama.cpp loads a tied table twice
  std::vector<Fallback> fallbacks;
  std::optional<Projector> projector;  // the one that comes with a model from the hub
};

// The code is kUnsupported for a sound GGUF file that is not a language model, such as a projector.
Result<Model> read_model(const std::string& path);

}  // namespace hexatile::tool::plan
