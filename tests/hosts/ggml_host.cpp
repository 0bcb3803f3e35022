// A small host that is compiled against any version of ggml. It loads the plugin that its argument names or,
// built with LINKS_PLUGIN, registers the linked one. It then checks a graph whose ops are numbered
// differently in each version.
#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef LINKS_PLUGIN
#include <hexatile.h>
#endif

namespace {

constexpr int kInputs = 256;
constexpr int kRows = 64;
constexpr int kTokens = 3;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "ggml %s: %s\n", ggml_version(), what);
  std::exit(1);
}

template <class Caps>
bool allows_mapped_files(const Caps& caps) {
  if constexpr (requires { caps.mmap_support; }) return caps.mmap_support;
  return true;
}

// Q8_0 holds whole numbers exactly, given a 127 in each block.
std::vector<float> whole_numbers(int count, int step) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(i % 32 == 0 ? 127 : i * step % 251 - 125);
  return values;
}

void check_graph(ggml_backend_t backend) {
  ggml_context* constants = ggml_init({1 << 16, nullptr, true});
  ggml_tensor* weights = ggml_new_tensor_2d(constants, GGML_TYPE_Q8_0, kInputs, kRows);
  ggml_tensor* input = ggml_new_tensor_2d(constants, GGML_TYPE_F32, kInputs, kTokens);
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(constants, backend);
  ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  const std::vector<float> weight_values = whole_numbers(kInputs * kRows, 7);
  const std::vector<float> input_values = whole_numbers(kInputs * kTokens, 13);
  std::vector<char> blocks(ggml_nbytes(weights));
  ggml_quantize_chunk(GGML_TYPE_Q8_0, weight_values.data(), blocks.data(), 0, kRows, kInputs, nullptr);
  ggml_backend_tensor_set(weights, blocks.data(), 0, blocks.size());
  ggml_backend_tensor_set(input, input_values.data(), 0, ggml_nbytes(input));

  ggml_context* context = ggml_init({1 << 20, nullptr, true});
  ggml_tensor* product = ggml_mul_mat(context, weights, input);
  ggml_tensor* transposed = ggml_cont(context, ggml_transpose(context, ggml_relu(context, product)));
  ggml_tensor* best = ggml_top_k(context, product, 1);
  ggml_cgraph* graph = ggml_new_graph(context);
  for (ggml_tensor* result : {best, transposed}) {
    ggml_set_output(result);
    ggml_build_forward_expand(graph, result);
  }
  ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
  expect(ggml_gallocr_alloc_graph(allocator, graph), "the graph was not allocated");
  expect(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS, "the graph failed");

  std::vector<float> results(kRows * kTokens);
  std::vector<int32_t> best_rows(kTokens);
  ggml_backend_tensor_get(transposed, results.data(), 0, ggml_nbytes(transposed));
  ggml_backend_tensor_get(best, best_rows.data(), 0, ggml_nbytes(best));
  for (int token = 0; token < kTokens; ++token) {
    std::vector<float> sums(kRows);
    for (int row = 0; row < kRows; ++row) {
      for (int i = 0; i < kInputs; ++i)
        sums[row] += weight_values[row * kInputs + i] * input_values[token * kInputs + i];
      expect(std::abs(results[row * kTokens + token] - std::max(sums[row], 0.0F)) <= 1, "a product is wrong");
    }
    expect(best_rows[token] == std::ranges::max_element(sums) - sums.begin(), "the best row is wrong");
  }
  ggml_gallocr_free(allocator);
  ggml_backend_buffer_free(buffer);
  ggml_free(context);
  ggml_free(constants);
}

}  // namespace

int main([[maybe_unused]] int argc, [[maybe_unused]] char** argv) {
#ifdef LINKS_PLUGIN
  expect(hexatile_set_option("compute", "gpu") != nullptr, "a wrong value was taken");
  expect(hexatile_set_option("speed", "11") != nullptr, "an unknown option was taken");
  expect(hexatile_set_option(nullptr, nullptr) != nullptr, "a null name was taken");
  expect(hexatile_set_option("compute", "npu") == nullptr, "an option was refused");
  expect(hexatile_set_option("simulate", "sm8750") == nullptr, "the simulator was refused");
  expect(hexatile_register() != nullptr && hexatile_register() != nullptr, "the plugin declined");
  expect(hexatile_set_option("compute", "cpu") != nullptr, "an option was taken too late");
  expect(ggml_backend_dev_by_name("HTP1") == nullptr && hexatile_counter("matmuls.hvx") == 0,
         "it is not fresh");
#else
  expect(argc == 2 && ggml_backend_load(argv[1]) != nullptr, "the plugin did not load");
#endif
  ggml_backend_dev_t device = ggml_backend_dev_by_name("HTP0");
  expect(device != nullptr, "there is no HTP0");
  ggml_backend_dev_props props;
  ggml_backend_dev_get_props(device, &props);
  expect(allows_mapped_files(props.caps) && !props.caps.async && !props.caps.events, "a capability is wrong");
  ggml_backend_t backend = ggml_backend_dev_init(device, nullptr);
  expect(backend != nullptr, "the device did not start");
  check_graph(backend);
  ggml_backend_free(backend);
#ifdef LINKS_PLUGIN
  expect(hexatile_counter("matmuls.hvx") == 1 && hexatile_counter("matmuls.cpu") == 0,
         "the counters are wrong");
  expect(hexatile_counter("matmuls") == -1, "an unknown counter has a value");
#endif
  std::printf("ggml %s: %s\n", ggml_version(), props.description);
}
