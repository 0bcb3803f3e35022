#include "tool/plan/memory.h"

#include <algorithm>

#include "base/device_description.h"
#include "base/sizes.h"

namespace hexatile::tool::plan {
namespace {

constexpr uint64_t kFloat = sizeof(float);
constexpr uint64_t kHalf = 2;

// Measured with tests/integration/measure_memory.py.
constexpr uint64_t kProcessBytes = 12 * uint64_t{kMiB};
constexpr uint64_t kSessionBytes = 2 * uint64_t{kMiB};
constexpr uint64_t kBytesPerToken = 160;  // of the vocabulary, in the tokenizer's tables
constexpr uint64_t kBytesPerMerge = 160;
constexpr uint64_t kBytesPerTokenAndSlot = 16;  // logits and the sampler's candidates
constexpr uint64_t kBytesPerCell = 48;          // a cache's positions and sequences

uint64_t bytes_of(ggml_type type, uint64_t values) {
  return ceil_div<uint64_t>(values, ggml_blck_size(type)) * ggml_type_size(type);
}

// The cells of a layer's KV cache, each of which holds one token.
struct Cells {
  uint64_t all;
  uint64_t per_stream;  // what one batch or sequence can see
};

Cells cells_of(const Model& model, const Setup& setup, bool windowed) {
  const uint64_t streams = setup.unified_cache ? 1 : setup.slots;
  uint64_t each =
      round_up(std::max<uint64_t>(round_up(setup.context, kContextStep) / streams, 1), kContextStep);
  if (windowed && !setup.full_windows)
    each = round_up(std::min(each, model.window * (setup.slots / streams) + setup.batch), kContextStep);
  return {each * streams, each};
}

}  // namespace

uint64_t Memory::total() const {
  uint64_t sum = 0;
  for (const MemoryKind& kind : kMemoryKinds) sum = saturating_add(sum, this->*kind.bytes);
  return sum;
}

Memory& Memory::operator+=(const Memory& other) {
  for (const MemoryKind& kind : kMemoryKinds)
    this->*kind.bytes = saturating_add(this->*kind.bytes, other.*kind.bytes);
  return *this;
}

Footprint footprint_of(const Model& model, const Setup& setup, Engine engine) {
  Footprint footprint;
  Memory& memory = footprint.memory;
  const Cells full = cells_of(model, setup, false);
  const Cells windows = cells_of(model, setup, true);

  uint64_t sequence_bytes = 0;
  for (const Layer& layer : model.layers) {
    const Cells& cells = layer.windowed ? windows : full;
    const uint64_t cell =
        bytes_of(setup.key_type, layer.key_width) + bytes_of(setup.value_type, layer.value_width);
    memory.weights += layer.weight_bytes;
    memory.kv_cache += cell * cells.all;
    memory.recurrent_state += layer.state_bytes * setup.slots;
    footprint.stage_bytes.push_back(layer.weight_bytes + cell * cells.all + layer.state_bytes * setup.slots);
    footprint.checkpoint_bytes +=
        layer.state_bytes + (layer.windowed && !setup.full_windows ? cell * cells.per_stream : 0);
    footprint.cache_bytes_per_token += cell * cells.per_stream + layer.state_bytes;
    sequence_bytes += cell * cells.per_stream + layer.state_bytes;
  }
  memory.weights += model.output_bytes + model.declined_bytes;
  if (!setup.maps_file) {
    memory.weights += model.lookup_bytes + (setup.shares_embeddings ? 0 : model.tied_bytes);
    memory.program += model.largest_tensor_bytes;  // each tensor is read through a staging buffer
  }

  const uint64_t batch = std::min(setup.batch, setup.context);
  const uint64_t mask_values =
      model.head_sizes.empty() ? 0 : batch * (full.per_stream + (model.window != 0 ? windows.per_stream : 0));
  // The host holds a batch's embeddings, unless the device looks them up.
  const uint64_t looked_up = setup.shares_embeddings && model.tied_bytes > 0 ? model.width : 0;
  const uint64_t inputs = (batch * (model.input_width - looked_up) + mask_values) * kFloat;
  const uint64_t activations = batch * model.activation_width * kFloat;
  // Flash attention converts the masks to F16, and the activations then reuse part of their memory.
  footprint.session_bytes =
      mask_values * kFloat + (setup.flash_attention
                                  ? std::max(activations, mask_values * kHalf)
                                  : activations + batch * full.per_stream * model.heads * kFloat);
  memory.compute = inputs + footprint.session_bytes;

  const uint64_t logits_row = model.vocabulary * kFloat;
  const uint64_t outputs = std::min(batch, setup.slots * setup.outputs);
  if (engine == Engine::kGpu) {
    // llama.cpp reserves the logits of a whole batch in the compute buffer.
    memory.compute = std::max(memory.compute, inputs + batch * (logits_row + model.width * kFloat));
  } else {
    memory.logits = round_up<uint64_t>(outputs, device_description::kLogitsRowStep) * logits_row;
  }
  footprint.stage_bytes.push_back(model.output_bytes + memory.logits);
  memory.logits +=
      (outputs - std::min(outputs, setup.slots)) * logits_row;  // llama.cpp's copy, beyond one a slot

  const uint64_t slot_checkpoints = saturating_mul(setup.checkpoints, footprint.checkpoint_bytes);
  memory.checkpoints = saturating_mul(setup.slots, slot_checkpoints);
  if (setup.prompt_cache_bytes > 0) {
    // The server keeps one entry whatever the limit, and adds the next before it drops any.
    const uint64_t entry = saturating_add(sequence_bytes, slot_checkpoints);
    memory.prompt_cache = saturating_add(std::max(setup.prompt_cache_bytes, entry), entry);
  }
  memory.program += model.vocabulary * (kBytesPerToken + setup.slots * kBytesPerTokenAndSlot) +
                    model.merges * kBytesPerMerge + full.all * kBytesPerCell;
  return footprint;
}

uint64_t program_bytes(Engine engine, uint32_t sessions) {
  return kProcessBytes + (engine == Engine::kNpu ? sessions * kSessionBytes : 0);
}

}  // namespace hexatile::tool::plan
