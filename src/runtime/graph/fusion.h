#pragma once

#include <optional>
#include <span>

#include "runtime/graph/graph.h"
#include "runtime/graph/step.h"

namespace hexatile::runtime {

// One step that does the work of two neighbours, if there is one and the graph's memory allows it.
std::optional<Step> fuse(const Step& first, const Step& second, const Graph& graph);

// Moves matmuls that share an input next to each other, each with its bias, so that they can fuse.
// It must run before the graph's memory is assigned.
void gather_siblings(std::span<ggml_tensor*> nodes);

}  // namespace hexatile::runtime
