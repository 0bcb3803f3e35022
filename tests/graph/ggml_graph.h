#pragma once

#include <ggml-cpp.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <span>
#include <vector>

// Graphs on our device, with ggml's CPU backend as the independent reference.
namespace hexatile::testing {

using Shape = std::array<int64_t, 4>;
using Values = std::vector<float>;

// On the engine that the HEXATILE_* variables choose.
ggml_backend_t our_backend();
bool on_npu();

std::vector<std::byte> bytes_of(const ggml_tensor* tensor);
Values values_of(const ggml_tensor* tensor);

// One graph on one backend, laid out as llama.cpp would: persistent tensors in buffers of their own, and
// results in memory that ggml's allocator reuses.
class GgmlGraph {
 public:
  explicit GgmlGraph(ggml_backend_t backend, bool dequantise_weights = false);

  operator ggml_context*() const { return graph_context_.get(); }

  // Unless given, values are seeded and uniform in [-1, 1]. Given ones repeat to fill the tensor.
  ggml_tensor* weights(ggml_type type, Shape shape, Values values = {});
  // Persistent, but not marked as weights.
  ggml_tensor* state(ggml_type type, Shape shape, Values values = {});
  ggml_tensor* input(Shape shape, Values values = {}) {
    return state(GGML_TYPE_F32, shape, std::move(values));
  }
  ggml_tensor* indices(Shape shape, Values values, ggml_type type = GGML_TYPE_I32);

  // Puts a tensor in the graph ahead of the results, without making it one.
  void expand(ggml_tensor* tensor) { ggml_build_forward_expand(graph_, tensor); }
  void prepare(const std::vector<ggml_tensor*>& results);
  ggml_status run();
  ggml_cgraph* graph() const { return graph_; }

 private:
  ggml_tensor* persistent(ggml_type type, Shape shape, Values values, bool is_weights);

  ggml_backend_t backend_;
  bool dequantise_weights_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): both backends must get the same values
  ggml_context_ptr graph_context_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
  ggml_gallocr_ptr allocator_;
  ggml_cgraph* graph_ = ggml_new_graph(graph_context_.get());
};

using Build = std::function<std::vector<ggml_tensor*>(GgmlGraph&)>;

// Whether every result is finite and differs from the reference's, in which weights are dequantised to F32,
// by at most this share of its root mean square.
::testing::AssertionResult matches_reference(double tolerance, const Build& build);
::testing::AssertionResult matches_reference(double tolerance,
                                             const std::function<ggml_tensor*(GgmlGraph&)>& build);

// How much a counter of --stats grows during a call.
uint64_t growth_of(const char* counter, const std::function<void()>& call);

}  // namespace hexatile::testing
