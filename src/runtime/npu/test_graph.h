#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/engine.h"

namespace hexatile::runtime::npu {

// A small graph and its data, which any engine can run, so that two can be compared.
class TestGraph {
 public:
  using View = device::View;
  using Shape = std::array<uint32_t, 4>;  // a dimension that is left out is 1
  // Gives the value at an index. `noise` is in [-1, 1], and differs from round to round.
  using Pattern = std::function<float(uint32_t index, float noise)>;
  using Encoder = void (*)(Type type, const float* values, uint32_t count, std::byte* row);
  using Slots = std::vector<std::pair<uint32_t, View>>;

  // An input is rewritten before each round, which tests cache maintenance. Without a pattern it is noise.
  View input(Type type, Shape shape, Pattern pattern = {});
  // Weights are tiled and written once. With no encoder they stay uninitialised, which is enough for timing.
  View weights(Type type, Shape shape, Encoder encode = tiles::encode_row, const Pattern& pattern = {});
  View temporary(Type type, Shape shape);
  // Engines may differ in it by `tolerance` times its largest value.
  View output(Type type, Shape shape, float tolerance);

  template <class Params>
  void add(wire::Op op, const Params& params, const Slots& slots, const wire::Epilogue& epilogue = {}) {
    commands_.emplace_back(op, device::Operands{.params = wire::Params::of(params), .epilogue = epilogue});
    for (const auto& [slot, view] : slots) commands_.back().second.views[slot] = view;
  }

  // The planner cuts a small matmul's inputs into slices, to fill its pipeline. After this call, an HMX
  // matmul takes them in one slice wherever VTCM has the room, as a large one does.
  void keep_inputs_whole() { keeps_inputs_whole_ = true; }

  // The graph, planned and allocated on one engine. The graph and the engine must outlive it.
  class Instance {
   public:
    void write_inputs(uint32_t round);
    const Plan& plan() const { return plan_; }
    Status run(const RunOptions& options = {}) { return engine_->run(plan_, options); }
    std::vector<float> read(const View& view);

   private:
    friend class TestGraph;
    void write(const View& view, const std::vector<std::byte>& bytes);

    const TestGraph* graph_ = nullptr;
    Engine* engine_ = nullptr;
    std::array<std::unique_ptr<Buffer>, 2> buffers_;
    Plan plan_;
  };

  Result<Instance> instantiate(Engine& engine) const;

  // Runs it on both, `rounds` times. Gives the largest difference, as a share of its output's largest value,
  // or says how `tested` failed.
  Result<float> compare(Engine& tested, Engine& reference, uint32_t rounds) const;

 private:
  View place(uint16_t buffer, Type type, Shape shape);

  bool keeps_inputs_whole_ = false;
  std::array<uint32_t, 2> buffer_bytes_{};
  std::vector<std::pair<View, Pattern>> inputs_;
  std::vector<std::pair<View, std::vector<std::byte>>> weights_;
  std::vector<std::pair<View, float>> outputs_;
  std::vector<std::pair<wire::Op, device::Operands>> commands_;
};

}  // namespace hexatile::runtime::npu
