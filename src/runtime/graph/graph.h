#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "ggml.h"
#include "runtime/tensor_store.h"

namespace hexatile::runtime {

// Where a tensor lives.
struct Home {
  TensorStore* store = nullptr;  // null if it is not on this device
  bool lasting = false;          // weights, caches and state, as against a graph's working memory
  // Of a tensor that spans several buffers, and so has no store: successive runs of its matrices' rows.
  std::span<const ggml_tensor> pieces;
};

// A ggml graph, with what only the backend's own tables can tell about it.
struct Graph {
  std::span<ggml_tensor* const> nodes;
  uint64_t id = 0;  // if not 0, the same id means the same graph
  // How many nodes take this one as a source, also in parts of the graph that run elsewhere.
  std::function<int(const ggml_tensor*)> uses;
  std::function<Home(const ggml_tensor*)> home;
};

}  // namespace hexatile::runtime
