#include <ggml-cpp.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>

#include "base/log.h"
#include "ggml/import.h"
#include "runtime/stats.h"

namespace hexatile::plugin {
namespace {

ggml_guid guid = {0x68, 0x65, 0x78, 0x61, 0x74, 0x69, 0x6c, 0x65,
                  0x3b, 0x9e, 0x41, 0xc7, 0x0d, 0x52, 0xa6, 0xf8};

struct Backend {
  ggml_backend handle;
  runtime::RunOptions options;
  runtime::PlanCache::Key key;  // kept from graph to graph, to reuse its memory
  ggml_backend_buffer_ptr logits;

  static Backend& of(ggml_backend_t backend) { return *static_cast<Backend*>(backend->context); }
};

void close_backend(ggml_backend_t backend) {
  Device& device = Device::of(backend->device);
  delete &Backend::of(backend);
  device.run_or_fail([&] { --device.users; });
}

// All devices append to one file, which the first plan of the process truncates.
void write_dump(Device& device, const std::string& text) {
  static std::atomic<bool> has_begun = false;
  std::ofstream file(device.options().dump_path, has_begun.exchange(true) ? std::ios::app : std::ios::trunc);
  file << text;
  file.close();
  if (!file) device.log_once(fmt::format("cannot write the plan to {}", device.options().dump_path));
}

Result<const runtime::Plan*> plan_for(Device& device, const ggml_cgraph& graph, Backend& backend) {
  const device::Target target = device.engine()->target(backend.options);
  const auto start = std::chrono::steady_clock::now();
  const runtime::Plan* cached = device.plans.find_by_id(graph.uid, target);
  if (cached == nullptr) {
    // llama.cpp rebuilds a graph, with a new id, whenever it has run another since.
    backend.key.id = graph.uid;
    write_signature(graph, backend.key.signature);
    cached = device.plans.find_by_signature(backend.key, target);
  }
  if (cached != nullptr) {
    runtime::stats::add("plans.reused");
    runtime::stats::add("plans.reuse_nanoseconds",
                        std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    return cached;
  }

  Result<ImportedGraph> imported = import_graph(graph, device);
  if (!imported.ok()) return imported.status();
  for (const runtime::TensorStore* store : imported->stores) {
    if (store->invalid_weights.empty()) continue;
    return Status::error("the model is damaged: {} has a weight or a scale that is NaN or infinite",
                         store->invalid_weights.begin()->second);
  }
  const bool dumps = !device.options().dump_path.empty();
  std::string dump =
      dumps ? fmt::format("==== {}: a graph of {} nodes\n", device.name(), graph.node_count) : "";
  Result<const runtime::Plan*> plan = device.plans.add(backend.key, std::move(imported->graph),
                                                       imported->stores, target, dumps ? &dump : nullptr);
  if (dumps) write_dump(device, dump);
  if (plan.ok()) runtime::stats::add("plans.lowered");
  return plan;
}

Status compute(Device& device, const ggml_cgraph& graph, Backend& backend) {
  if (Status allocated = allocate_logits(graph, backend.logits.get()); !allocated.ok()) return allocated;
  const std::scoped_lock lock(device.mutex);
  if (device.has_failed())
    return Status::error("an earlier call failed, so the buffers' contents are unknown");
  const Result<const runtime::Plan*> plan = plan_for(device, graph, backend);
  if (!plan.ok()) return plan.status();
  if ((*plan)->commands.empty()) return {};

  const auto report_foreign_access = [&](void (runtime::Buffer::*report)(size_t, size_t)) {
    for (size_t i = 0; device.has_foreign_writers() && i < (*plan)->buffers.size(); ++i) {
      if (!(*plan)->buffer_info[i].persistent) ((*plan)->buffers[i]->*report)(0, (*plan)->buffers[i]->size());
    }
  };
  report_foreign_access(&runtime::Buffer::after_host_write);
  Status status = device.engine()->run(**plan, backend.options);
  report_foreign_access(&runtime::Buffer::before_host_access);
  return status;
}

ggml_status graph_compute(ggml_backend_t backend, ggml_cgraph* graph) {
  Device& device = Device::of(backend->device);
  try {
    const Status status = compute(device, *graph, Backend::of(backend));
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
    .graph_compute = guarded<graph_compute, GGML_STATUS_FAILED>,
    .graph_optimize = optimise,
};

}  // namespace

ggml_backend_t open_backend(ggml_backend_dev_t handle, const char* /*params*/) {
  Device& device = Device::of(handle);
  if (device.engine_or_log() == nullptr) return nullptr;
  // The default, until llama.cpp calls set_thread_count().
  const uint32_t threads =
      std::clamp<uint32_t>(std::thread::hardware_concurrency(), 1, GGML_DEFAULT_N_THREADS);
  auto* backend = new Backend{.handle = {&guid, kTable, handle, nullptr}, .options = {threads}};
  backend->handle.context = backend;
  backend->logits.reset(make_spanning_buffer(device, UINT32_MAX));
  fields_of(backend->logits.get()).usage = GGML_BACKEND_BUFFER_USAGE_COMPUTE;
  const std::scoped_lock lock(device.mutex);
  ++device.users;
  return &backend->handle;
}

void optimise(ggml_backend_t backend, ggml_cgraph* graph) {
  group_sibling_matmuls(graph->node_span());
  place_logits(*graph, Backend::of(backend).logits.get());
  Device& device = Device::of(backend->device);
  device.run_or_fail([&] { device.note_declined_nodes(*graph); });
}

void set_thread_count(ggml_backend_t backend, int threads) {
  Backend::of(backend).options.cpu_threads = static_cast<uint32_t>(std::max(threads, 1));
}

}  // namespace hexatile::plugin
