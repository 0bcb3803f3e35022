#pragma once

#include <string>

#include "base/status.h"
#include "compiler/executable.h"
#include "compiler/graph.h"

// The passes, in order. Each is a pure function of a linked graph, and leaves it linked.
namespace hexatile::compiler {

// Changes a value from tiles to rows unless all its consumers can read tiles. It runs ahead of compile(), so
// that the graph's owner can convert the data.
void legalise_layouts(Graph& graph);

// Merges nodes along the data flow, and matmuls that share an input.
Status fuse(Graph& graph, const device::Target& target);
// Gives each node the cheapest kernel that accepts it, and that kernel's tuning.
Status select_kernels(Graph& graph, const device::Target& target);
// Gives each value its memory space.
Status place(Graph& graph, const device::Target& target);
Result<Executable> emit(const Graph& graph, const device::Target& target);

// Runs those four. If `dump` is given, it appends the text of the graph at the start and after each.
Result<Executable> compile(Graph graph, const device::Target& target, std::string* dump = nullptr);

// What fuse() asks of placement: whether every value can stay in its storage if `fused` replaces node `first`
// and the later node `second`, and runs in the position of the first.
bool can_place(const Graph& graph, const Node& fused, NodeId first, NodeId second);

std::string to_text(const Graph& graph);
std::string to_text(const Executable& executable);

}  // namespace hexatile::compiler
