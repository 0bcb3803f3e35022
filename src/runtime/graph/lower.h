#pragma once

#include "base/status.h"
#include "runtime/graph/graph.h"
#include "runtime/plan.h"

namespace hexatile::runtime {

using FitsOneBuffer = std::function<bool(size_t bytes)>;

// Whether a node can run on a target, or why not. It takes the same route as lower(), short of addresses.
Status check_node(const ggml_tensor& node, const device::Target& target, const FitsOneBuffer& fits);

// Fuses and tunes a graph. On the way it tiles matrices that only matmuls read, and untiles any that an op
// needs as rows. That voids earlier plans, and sets `layout_changed` even if lowering then fails.
Result<Plan> lower(const Graph& graph, const device::Target& target, bool& layout_changed);

}  // namespace hexatile::runtime
