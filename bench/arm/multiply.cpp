// arm-multiply ENGINE ROWS INPUTS TOKENS FORMAT...: runs each matmul once between two marks, which
// trace_plugin.cpp finds under QEMU. ENGINE is HTP0, CPU, or CPU_REPACK for llama.cpp's repacked weights. It
// prints the formats that the engine supports.

#include <fmt/format.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "base/text.h"

namespace hexatile::bench {
namespace {

[[gnu::noinline]] void mark() {
#ifdef __aarch64__
  __asm__ volatile("hint #127" ::: "memory");
#endif
}

struct Engine {
  ggml_backend_dev_t device;
  ggml_backend_ptr backend;
  ggml_backend_buffer_type_t weights;
  bool compiles;
};

Engine open_engine(const std::string& name) {
  ggml_backend_load_all();
  ggml_backend_dev_t device = ggml_backend_dev_by_name(name == "CPU_REPACK" ? "CPU" : name.c_str());
  if (device == nullptr) return {};
  Engine engine{device, ggml_backend_ptr(ggml_backend_dev_init(device, nullptr)),
                ggml_backend_dev_buffer_type(device), !name.starts_with("CPU")};
  const auto function = [&](const char* symbol) {
    return ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), symbol);
  };
  reinterpret_cast<ggml_backend_set_n_threads_t>(function("ggml_backend_set_n_threads"))(engine.backend.get(),
                                                                                         1);
  if (name == "CPU_REPACK")
    engine.weights = *reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        function("ggml_backend_dev_get_extra_bufts"))(device);
  return engine;
}

// No kernel branches on its weights, and all rows are alike because quantising is slow.
void fill(ggml_tensor* tensor) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  std::normal_distribution<float> normal;
  std::vector<float> row(tensor->ne[0]);
  for (float& value : row) value = normal(random);
  std::vector<char> bytes(ggml_nbytes(tensor));
  ggml_quantize_chunk(tensor->type, row.data(), bytes.data(), 0, 1, tensor->ne[0], nullptr);
  for (size_t at = tensor->nb[1]; at < bytes.size(); at += tensor->nb[1])
    std::copy_n(bytes.data(), tensor->nb[1], &bytes[at]);
  ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

bool multiply(const Engine& engine, ggml_type type, uint32_t rows, uint32_t inputs, uint32_t tokens) {
  const ggml_init_params room = {4 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true};
  const ggml_context_ptr model(ggml_init(room));
  const ggml_context_ptr work(ggml_init(room));
  ggml_tensor* weights = ggml_new_tensor_2d(model.get(), type, inputs, rows);
  ggml_tensor* values = ggml_new_tensor_2d(work.get(), GGML_TYPE_F32, inputs, tokens);
  ggml_tensor* product = ggml_mul_mat(work.get(), weights, values);
  const ggml_backend_buffer_ptr model_buffer(
      ggml_backend_alloc_ctx_tensors_from_buft(model.get(), engine.weights));
  ggml_backend_buffer_set_usage(model_buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  const ggml_backend_buffer_ptr work_buffer(ggml_backend_alloc_ctx_tensors(work.get(), engine.backend.get()));
  if (!ggml_backend_dev_supports_op(engine.device, product)) return false;
  fill(weights);
  fill(values);
  ggml_cgraph* graph = ggml_new_graph(work.get());
  ggml_build_forward_expand(graph, product);
  // Hexatile compiles a graph on its first run.
  if (engine.compiles && ggml_backend_graph_compute(engine.backend.get(), graph) != GGML_STATUS_SUCCESS)
    return false;
  mark();
  const ggml_status status = ggml_backend_graph_compute(engine.backend.get(), graph);
  mark();
  return status == GGML_STATUS_SUCCESS;
}

int run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 5) return 2;
  const Engine engine = open_engine(arguments[0]);
  const auto rows = parse_count(arguments[1]);
  const auto inputs = parse_count(arguments[2]);
  const auto tokens = parse_count(arguments[3]);
  if (!engine.backend || !rows || !inputs || !tokens) return 2;
  for (size_t i = 4; i < arguments.size(); ++i) {
    int type = 0;
    const auto name = [&] { return ggml_type_name(static_cast<ggml_type>(type)); };
    while (type < GGML_TYPE_COUNT && (name() == nullptr || name() != arguments[i])) ++type;
    if (type == GGML_TYPE_COUNT) return 2;
    if (multiply(engine, static_cast<ggml_type>(type), *rows, *inputs, *tokens))
      fmt::print("{}\n", arguments[i]);
  }
  return 0;
}

}  // namespace
}  // namespace hexatile::bench

// NOLINTNEXTLINE(bugprone-exception-escape): an exception ends the measurement, as it should
int main(int count, char** arguments) {
  const int code = hexatile::bench::run({arguments + 1, arguments + count});
  if (code != 0) fmt::print(stderr, "usage: arm-multiply HTP0|CPU|CPU_REPACK ROWS INPUTS TOKENS FORMAT...\n");
  return code;
}
