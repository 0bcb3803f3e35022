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

// The passes marked NPU leave a plain plan alone. A plain plan keeps every value in its storage, so that it
// can be cut at any command.

// NPU: frees the temporaries from their storage, so that the later passes need not mind what shares it.
Status release_storage(Graph& graph, const device::Target& target);
// Merges what llama.cpp puts around a recurrent layer's convolution and delta net into those.
Status fuse_recurrences(Graph& graph, const device::Target& target);
// Merges nodes along the data flow, and matmuls that share an input.
Status fuse(Graph& graph, const device::Target& target);
// Gives each node the cheapest kernel that accepts it, and that kernel's tuning.
Status select_kernels(Graph& graph, const device::Target& target);
// NPU: computes each set of RoPE's angles once.
Status share_angles(Graph& graph, const device::Target& target);
// NPU: moves the Hadamard transforms around a batch's attention into it.
Status fuse_rotations(Graph& graph, const device::Target& target);
// NPU: moves the weighted sum of experts into their HMX matmul, and passes the results of attention and of a
// GLU to quantised weights as BF16.
Status shrink_results(Graph& graph, const device::Target& target);
// NPU: makes the row ops of a batch into steps of a matmul or of a chain.
Status form_chains(Graph& graph, const device::Target& target);
// NPU: puts each temporary in VTCM if there is room, or else in the freed storage. Streams get the VTCM that
// is left.
Status place(Graph& graph, const device::Target& target);
Result<Executable> emit(const Graph& graph, const device::Target& target);

enum class Passes : uint8_t { kAll, kPlain };

// Runs those. If `dump` is given, it appends the text of the graph at the start and after each.
Result<Executable> compile(Graph graph, const device::Target& target, std::string* dump = nullptr,
                           Passes passes = Passes::kAll);

// Selects a changed node's kernel again. False, with the node as it was, if none can run it.
bool retune(const Graph& graph, Node& node, const device::Target& target);

// What fuse() asks of placement: whether every value can stay in its storage if `fused` replaces node `first`
// and the later node `second`, and runs in the position of the first.
bool can_place(const Graph& graph, const Node& fused, NodeId first, NodeId second);

std::string to_text(const Graph& graph);
std::string to_text(const Executable& executable);

}  // namespace hexatile::compiler
