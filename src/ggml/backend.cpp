#include <algorithm>
#include <thread>

#include "base/log.h"
#include "ggml/device.h"
#include "runtime/graph/fusion.h"

namespace hexatile::plugin {
namespace {

ggml_guid guid = {0x68, 0x65, 0x78, 0x61, 0x74, 0x69, 0x6c, 0x65,
                  0x3b, 0x9e, 0x41, 0xc7, 0x0d, 0x52, 0xa6, 0xf8};

struct Backend {
  ggml_backend handle;
  runtime::RunOptions options;

  static Backend& of(ggml_backend_t backend) { return *static_cast<Backend*>(backend->context); }
};

void close_backend(ggml_backend_t backend) {
  Device& device = Device::of(backend->device);
  delete &Backend::of(backend);
  const std::scoped_lock lock(device.mutex);
  --device.users;
}

Status compute(Device& device, const ggml_cgraph& graph, const runtime::RunOptions& options) {
  const std::scoped_lock lock(device.mutex);
  const Result<const runtime::Plan*> plan =
      device.plans.plan_for({.nodes = {graph.nodes, static_cast<size_t>(graph.node_count)},
                             .id = graph.uid,
                             .uses = [&](const ggml_tensor* tensor) { return graph.uses_of(tensor); },
                             .home = [&](const ggml_tensor* tensor) { return home_of(tensor, device); }},
                            device.engine()->target(options));
  if (!plan.ok()) return plan.status();
  if ((*plan)->commands.empty()) return {};

  const auto report_foreign_access = [&](void (runtime::Buffer::*report)(size_t, size_t)) {
    for (size_t i = 0; device.has_foreign_writers() && i < (*plan)->buffers.size(); ++i) {
      if (!(*plan)->lasting[i]) ((*plan)->buffers[i]->*report)(0, (*plan)->buffers[i]->size());
    }
  };
  report_foreign_access(&runtime::Buffer::after_host_write);
  Status status = device.engine()->run(**plan, options);
  report_foreign_access(&runtime::Buffer::before_host_access);
  return status;
}

ggml_status graph_compute(ggml_backend_t backend, ggml_cgraph* graph) {
  Device& device = Device::of(backend->device);
  try {
    const Status status = compute(device, *graph, Backend::of(backend).options);
    if (status.ok()) return GGML_STATUS_SUCCESS;
    warn("{}: {}", device.name(), status.message());
    return GGML_STATUS_FAILED;
  } catch (const std::bad_alloc&) {
    log_line("out of memory while running a graph");
    return GGML_STATUS_ALLOC_FAILED;
  }
}

constexpr BackendTable kTable = {
    .get_name = [](ggml_backend_t backend) { return Device::of(backend->device).name().c_str(); },
    .free = close_backend,
    .graph_compute = graph_compute,
    .graph_optimize = [](ggml_backend_t backend, ggml_cgraph* graph, auto...) { optimise(backend, graph); },
};

}  // namespace

ggml_backend_t open_backend(ggml_backend_dev_t handle, const char* /*params*/) {
  Device& device = Device::of(handle);
  if (device.engine_or_complain() == nullptr) return nullptr;
  // Until llama.cpp says how many threads it wants.
  const uint32_t threads =
      std::clamp<uint32_t>(std::thread::hardware_concurrency(), 1, GGML_DEFAULT_N_THREADS);
  auto* backend = new Backend{.handle = {&guid, kTable, handle, nullptr}, .options = {threads}};
  backend->handle.context = backend;
  const std::scoped_lock lock(device.mutex);
  ++device.users;
  return &backend->handle;
}

void optimise(ggml_backend_t /*backend*/, ggml_cgraph* graph) {
  runtime::gather_siblings({graph->nodes, static_cast<size_t>(graph->node_count)});
}

void set_thread_count(ggml_backend_t backend, int threads) {
  Backend::of(backend).options.cpu_threads = static_cast<uint32_t>(std::max(threads, 1));
}

}  // namespace hexatile::plugin
