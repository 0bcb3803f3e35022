#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tool/plan/machine.h"
#include "tool/plan/model.h"

namespace hexatile::tool::plan {

// llama.cpp rounds every cache up to this many tokens.
inline constexpr uint64_t kContextStep = 256;

// The settings of llama.cpp on which its memory depends.
struct Setup {
  uint64_t context = 0;  // for all slots together
  uint64_t batch = 0;    // --ubatch-size
  uint64_t slots = 1;
  uint64_t checkpoints = 0;  // for each slot
  uint64_t outputs = 1;      // tokens of a slot whose logits one batch gives
  uint64_t prompt_cache_bytes = 0;
  ggml_type key_type = GGML_TYPE_F16;
  ggml_type value_type = GGML_TYPE_F16;
  bool flash_attention = true;
  bool unified_cache = true;
  bool full_windows = false;
  bool maps_file = true;
  bool shares_embeddings = true;
};

// Bytes that the system cannot reclaim.
struct Memory {
  uint64_t weights = 0;
  uint64_t projector = 0;  // its weights and compute buffer
  uint64_t adapters = 0;
  uint64_t kv_cache = 0;
  uint64_t recurrent_state = 0;
  uint64_t compute = 0;
  uint64_t logits = 0;
  uint64_t checkpoints = 0;
  uint64_t prompt_cache = 0;
  uint64_t program = 0;

  uint64_t total() const;
  Memory& operator+=(const Memory& other);
};

struct MemoryKind {
  uint64_t Memory::* bytes;
  std::string_view key;
  std::string_view title;
};

inline constexpr auto kMemoryKinds = std::to_array<MemoryKind>({
    {&Memory::weights, "weights", "weights"},
    {&Memory::projector, "projector", "projector"},
    {&Memory::adapters, "adapters", "LoRA adapters"},
    {&Memory::kv_cache, "kv_cache", "KV cache"},
    {&Memory::recurrent_state, "recurrent_state", "recurrent state"},
    {&Memory::compute, "compute", "compute buffers"},
    {&Memory::logits, "logits", "logits"},
    {&Memory::checkpoints, "checkpoints", "checkpoints"},
    {&Memory::prompt_cache, "prompt_cache", "prompt cache"},
    {&Memory::program, "program", "llama.cpp itself"},
});

// The memory of one model and its context, without the program.
struct Footprint {
  Memory memory;
  uint64_t checkpoint_bytes = 0;       // of one checkpoint; 0 if the model needs none
  uint64_t cache_bytes_per_token = 0;  // what decoding reads at the end of the context
  std::vector<uint64_t> stage_bytes;   // NPU address space for each layer, and last for the output layer
  uint64_t session_bytes = 0;          // NPU address space that every session needs besides its layers
};

Footprint footprint_of(const Model& model, const Setup& setup, Engine engine);

// The memory of llama.cpp and the plugin without a model.
uint64_t program_bytes(Engine engine, uint32_t sessions);

}  // namespace hexatile::tool::plan
