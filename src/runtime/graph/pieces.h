#pragma once

#include <vector>

#include "runtime/graph/graph.h"
#include "runtime/graph/step.h"

// Weights that are too large for one of the driver's buffers lie in pieces: see Home::pieces.
namespace hexatile::runtime {

// Whether the step can take this operand in pieces.
bool can_span(const Step& step, uint32_t slot);

// Appends an unfused step, or, if its weights are in pieces, a step for each.
Status append_by_pieces(Step step, const Graph& graph, std::vector<Step>& steps);

}  // namespace hexatile::runtime
