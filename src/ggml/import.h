#pragma once

#include <vector>

#include "ggml/device.h"
#include "ggml/translate.h"

// From ggml's graph to ours.
namespace hexatile::plugin {

struct ImportedGraph {
  compiler::Graph graph;
  std::vector<runtime::TensorStore*> stores;  // for each of the graph's buffers
};

// The graph's tensors must be allocated, and the device's mutex held.
Result<ImportedGraph> import_graph(const ggml_cgraph& source, Device& device);

// Replaces `words` with everything that import_graph() reads.
void write_signature(const ggml_cgraph& source, std::vector<uint64_t>& words);

// Whether an operand may be split into shards, should it be too large for one of the driver's buffers.
bool can_shard(const Translated& translated, uint32_t slot);

// Moves matmuls that share an input next to each other, each with its bias. It runs before ggml allocates the
// graph, so that their results get separate memory and the matmuls can be fused.
void group_sibling_matmuls(std::span<ggml_tensor*> nodes);

}  // namespace hexatile::plugin
