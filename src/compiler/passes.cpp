#include "compiler/passes.h"

#include "compiler/kernels.h"

namespace hexatile::compiler {
namespace {

struct Pass {
  const char* name;
  Status (*run)(Graph&, const device::Target&);
};

constexpr Pass kPasses[] = {{"fuse", fuse}, {"select_kernels", select_kernels}, {"place", place}};

Status failure_at(const Node& node, const wire::Outcome& outcome) {
  return Status::error("{} cannot run: {}", node.label(), outcome.reason.data());
}

}  // namespace

Status select_kernels(Graph& graph, const device::Target& target) {
  for (Node& node : graph.nodes) {
    device::Operands operands = graph.resolve(node);
    if (const wire::Outcome outcome = select_kernel(node.op, operands, target); !outcome.ok())
      return failure_at(node, outcome);
    node.kernel = operands.kernel;
    node.tuning = operands.tuning;
  }
  return {};
}

Result<Executable> emit(const Graph& graph, const device::Target& target) {
  Executable executable{.target = target, .buffer_info = graph.buffers};
  for (const Node& node : graph.nodes) {
    const device::Operands operands = graph.resolve(node);
    if (const wire::Outcome outcome = executable.check_limits(operands); !outcome.ok())
      return failure_at(node, outcome);
    executable.append(node.op, operands, node.label());
  }
  executable.finish();
  return executable;
}

Result<Executable> compile(Graph graph, const device::Target& target, std::string* dump) {
  const auto show = [dump](const char* stage, const auto& result) {
    if (dump != nullptr) *dump += fmt::format("== {}\n{}\n", stage, to_text(result));
  };
  show("input", graph);
  for (const Pass& pass : kPasses) {
    if (Status status = pass.run(graph, target); !status.ok()) return status;
    show(pass.name, graph);
  }
  Result<Executable> executable = emit(graph, target);
  if (executable.ok()) show("emit", *executable);
  return executable;
}

}  // namespace hexatile::compiler
