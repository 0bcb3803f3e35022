#pragma once

#include "tool/plan/model.h"

namespace hexatile::tool::plan {

// Fills in the fields that depend on the architecture: each layer's cache, state and window, the activations,
// and the ops that our device lacks. llama.cpp loads the header and builds the model's graph, without
// allocating weights or a KV cache. On an error `model` is unchanged.
Status read_llama_graph(Model& model);

}  // namespace hexatile::tool::plan
