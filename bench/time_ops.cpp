// usage: time-ops [FILTER]
//
// Runs single ggml ops on the emulator, and prints their modelled times beside those that others measured
// for ggml-hexagon on sm8750. FILTER keeps the rows whose name contains it. HEXATILE_SIMULATE picks another
// chip. Matrices are inputs x outputs, and M is the number of tokens.
#include <ggml-cpp.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>

#include "base/half.h"
#include "bench/simulated.h"
#include "chips/chips.h"
#include "support/delta_net.h"

namespace hexatile::bench {
namespace {

using Shape = std::array<int64_t, 4>;

// Operands with buffers of their own, as llama.cpp's weights and caches have.
class Graph {
 public:
  explicit Graph(ggml_backend_t backend) : backend_(backend) {}

  operator ggml_context*() const { return context_.get(); }

  template <class T>
  ggml_tensor* tensor(ggml_type type, Shape shape, const std::vector<T>& data, bool is_weights = false) {
    ggml_tensor* made = ggml_new_tensor(*this, type, 4, shape.data());
    ggml_backend_buffer_t buffer =
        buffers_.emplace_back(ggml_backend_alloc_buffer(backend_, ggml_nbytes(made))).get();
    if (is_weights) ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_alloc(buffer, made, ggml_backend_buffer_get_base(buffer));
    ggml_backend_tensor_set(made, data.data(), 0, ggml_nbytes(made));
    return made;
  }

  ggml_tensor* random(ggml_type type, Shape shape, float low, float high, bool is_weights = false) {
    const int64_t rows = shape[1] * shape[2] * shape[3];
    std::vector<float> values(rows * shape[0]);
    for (float& value : values) value = std::uniform_real_distribution(low, high)(random_);
    std::vector<std::byte> bytes(rows * ggml_row_size(type, shape[0]));
    ggml_quantize_chunk(type, values.data(), bytes.data(), 0, rows, shape[0], nullptr);
    return tensor(type, shape, bytes, is_weights);
  }
  ggml_tensor* input(Shape shape, float low = -1, float high = 1) {
    return random(GGML_TYPE_F32, shape, low, high);
  }
  ggml_tensor* weights(ggml_type type, int64_t inputs, int64_t outputs) {
    return random(type, {inputs, outputs, 1, 1}, -0.1F, 0.1F, true);
  }

  // Of the second run, since the first uploads the plan.
  Result<double> microseconds(ggml_tensor* result) {
    ggml_cgraph* graph = ggml_new_graph(*this);
    ggml_set_output(result);
    ggml_build_forward_expand(graph, result);
    const ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend_)));
    ggml_gallocr_alloc_graph(allocator.get(), graph);
    uint64_t before = 0;
    for (int run = 0; run < 2; ++run) {
      before = clock_microseconds();
      if (ggml_backend_graph_compute(backend_, graph) != GGML_STATUS_SUCCESS)
        return Status::error("the graph failed");
    }
    return static_cast<double>(clock_microseconds() - before) - kRoundTripMicroseconds;
  }

 private:
  ggml_backend_t backend_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): runs must be repeatable
  ggml_context_ptr context_{ggml_init({64 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true})};
  std::vector<ggml_backend_buffer_ptr> buffers_;
};

struct Row {
  std::string name;
  double published;  // microseconds; sim/clock/costs.h lists the sources under RATES
  std::function<ggml_tensor*(Graph&)> build;
};

Row matmul(ggml_type type, int64_t inputs, int64_t outputs, int64_t tokens, double published) {
  return {fmt::format("matmul {} {}x{} M={}", ggml_type_name(type), inputs, outputs, tokens), published,
          [=](Graph& g) {
            return ggml_mul_mat(g, g.weights(type, inputs, outputs), g.input({inputs, tokens, 1, 1}));
          }};
}

Row gate_and_up(int64_t tokens, double published) {
  return {fmt::format("gate and up q4_0 2048x8192 M={}", tokens), published, [=](Graph& g) {
            ggml_tensor* input = g.input({2048, tokens, 1, 1});
            ggml_tensor* gate = ggml_mul_mat(g, g.weights(GGML_TYPE_Q4_0, 2048, 8192), input);
            return ggml_swiglu_split(g, gate, ggml_mul_mat(g, g.weights(GGML_TYPE_Q4_0, 2048, 8192), input));
          }};
}

// 16 heads over 4 of size 256. The tokens are the last of the cells, under a causal mask.
Row attention(int64_t tokens, int64_t cells, double published) {
  return {fmt::format("attention q8_0 {} keys M={}", cells, tokens), published, [=](Graph& g) {
            const auto by_head = [&](ggml_type type, int64_t heads, int64_t count) {
              return ggml_permute(g, g.random(type, {256, heads, count, 1}, -1, 1), 0, 2, 1, 3);
            };
            std::vector<uint16_t> mask(tokens * cells);
            for (int64_t i = 0; i < tokens * cells; ++i)
              mask[i] = float_to_half(i % cells > cells - tokens + i / cells ? -INFINITY : 0);
            return ggml_flash_attn_ext(g, by_head(GGML_TYPE_F32, 16, tokens),
                                       by_head(GGML_TYPE_Q8_0, 4, cells), by_head(GGML_TYPE_Q8_0, 4, cells),
                                       g.tensor(GGML_TYPE_F16, {cells, tokens, 1, 1}, mask), 0.0625F, 0, 0);
          }};
}

// A layer of Qwen3.5-4B.
Row delta_net(int64_t tokens, double published) {
  return {fmt::format("delta net M={}", tokens), published, [=](Graph& g) {
            return testing::gated_delta_net(g, 1, g.input({128, 16, tokens, 1}, -0.15F, 0.15F),
                                            g.input({128, 16, tokens, 1}, -0.15F, 0.15F),
                                            g.input({128, 32, tokens, 1}), g.input({1, 32, tokens, 1}, -1, 0),
                                            g.input({1, 32, tokens, 1}, 0, 1),
                                            g.input(testing::delta_state_shape(128, 32, 1)));
          }};
}

// The sources give no shapes for one token's row ops. These are LFM2-1.2B's.
std::vector<Row> rows() {
  static constexpr Shape kToken{2048, 1, 1, 1};
  return {
      matmul(GGML_TYPE_Q4_0, 2048, 2048, 1, 49.6),
      matmul(GGML_TYPE_Q4_0, 2048, 6144, 1, 145),
      gate_and_up(1, 384),
      gate_and_up(4, 674),
      matmul(GGML_TYPE_Q4_0, 2048, 2048, 35, 110),
      matmul(GGML_TYPE_Q4_0, 2048, 8192, 35, 339),
      matmul(GGML_TYPE_Q8_0, 2560, 9216, 1024, 3087),
      matmul(GGML_TYPE_Q8_0, 9216, 2560, 1024, 4227),
      matmul(GGML_TYPE_Q8_0, 4096, 2560, 1024, 1621),
      matmul(GGML_TYPE_Q8_0, 2560, 1024, 1024, 544),
      matmul(GGML_TYPE_Q8_0, 4096, 2560, 512, 834),
      matmul(GGML_TYPE_F16, 9216, 2560, 1024, 8217),
      attention(1, 512, 74),
      attention(1, 4096, 371),
      attention(1, 16384, 1120),
      attention(512, 512, 1218),
      attention(1024, 1024, 3708),
      attention(1024, 4096, 12939),
      {"add M=1", 2.7, [](Graph& g) { return ggml_add(g, g.input(kToken), g.input(kToken)); }},
      {"rms norm and mul M=1", 4.3,
       [](Graph& g) {
         return ggml_mul(g, ggml_rms_norm(g, g.input(kToken), 1e-5F), g.weights(GGML_TYPE_F32, 2048, 1));
       }},
      {"rope M=1", 7.8,
       [](Graph& g) {
         ggml_tensor* position = g.tensor(GGML_TYPE_I32, {1, 1, 1, 1}, std::vector<int32_t>{100});
         return ggml_rope(g, g.input({64, 32, 1, 1}), position, 64, GGML_ROPE_TYPE_NEOX);
       }},
      {"set rows M=1", 7.0,
       [](Graph& g) {
         return ggml_set_rows(g, g.random(GGML_TYPE_F16, {512, 256, 1, 1}, -1, 1), g.input({512, 1, 1, 1}),
                              g.tensor(GGML_TYPE_I64, {1, 1, 1, 1}, std::vector<int64_t>{100}));
       }},
      {"swiglu M=1", 14.1,
       [](Graph& g) { return ggml_swiglu_split(g, g.input({8192, 1, 1, 1}), g.input({8192, 1, 1, 1})); }},
      delta_net(1, 19 + 52),
      delta_net(4, 19 + 52 * 4),
      delta_net(1024, 3112),
      {"short convolution 8192 channels M=1024", 1383,
       [](Graph& g) {
         return ggml_ssm_conv(g, g.input({1024 + 3, 8192, 1, 1}), g.weights(GGML_TYPE_F32, 4, 8192));
       }},
  };
}

Status run(std::string_view filter) {
  setenv("HEXATILE_COMPUTE", "npu", 1);
  setenv("HEXATILE_SIM_ENGINE", "emulator", 1);
  setenv("HEXATILE_SIMULATE", "sm8750", 0);
  std::vector<Row> chosen = rows();
  std::erase_if(chosen, [&](const Row& row) { return row.name.find(filter) == std::string::npos; });
  if (chosen.empty()) return Status::error("no op's name contains \"{}\"", filter);
  const Result<ggml_backend_dev_t> device = load_plugin();
  if (!device.ok()) return device.status();
  const ggml_backend_ptr backend(ggml_backend_dev_init(*device, nullptr));
  if (!backend) return Status::error("the emulator did not start");

  fmt::print("Microseconds. Ours are modelled for {}, not measured, and leave out the host's round trip.\n\n",
             std::getenv("HEXATILE_SIMULATE"));
  fmt::print("| Op | Hexatile | ggml-hexagon, measured on sm8750 | Ratio |\n|---|---|---|---|\n");
  for (const Row& row : chosen) {
    Graph graph(backend.get());
    const Result<double> time = graph.microseconds(row.build(graph));
    if (!time.ok()) return Status::error("{}: {}", row.name, time.status().message());
    fmt::print("| {} | {} | {} | {:.2f} |\n", row.name, *time, row.published, *time / row.published);
    std::fflush(stdout);
  }
  return {};
}

}  // namespace
}  // namespace hexatile::bench

// NOLINTNEXTLINE(bugprone-exception-escape): an exception ends the program, as it should
int main(int argc, char** argv) {
  const hexatile::Status status = hexatile::bench::run(argc > 1 ? argv[1] : "");
  if (!status.ok()) fmt::print(stderr, "time-ops: {}\n", status.message());
  return status.ok() ? 0 : 1;
}
