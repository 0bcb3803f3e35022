// The CPU's matmul kernels on one thread, with weights streaming from memory. Names are SET/FORMAT/TOKENS.

#include <benchmark/benchmark.h>

#include <string>
#include <vector>

#include "huge_buffer.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"

namespace hexatile::kernels {
namespace {

constexpr uint32_t kInputs = 2048;
constexpr size_t kWeightBytes = size_t{512} * kMiB;  // more than a cache holds

void multiply(benchmark::State& state, const MatmulKernel* kernel, Type type) {
  static const HugeBuffer weights(kWeightBytes);
  static size_t offset = 0;
  const auto tokens = static_cast<uint32_t>(state.range(0));
  const uint32_t stride = prepared_bytes(type, kInputs);
  const HugeBuffer prepared(size_t{tokens} * stride);
  const std::vector<float> values(kInputs, 0.5F);
  for (uint32_t token = 0; token < tokens; ++token) {
    kernel->prepare(values.data(), kInputs, prepared.data() + token * stride);
  }
  alignas(kVectorBytes) float sums[kMaxPanelTokens * tiles::kPanelRows] = {};
  const size_t panel = tiles::panel_bytes(type, kInputs);
  while (state.KeepRunning()) {
    if (offset + panel > kWeightBytes) offset = 0;
    kernel->multiply({weights.data() + offset, 0, kInputs, kInputs, prepared.data(), stride, tokens, sums});
    offset += panel;
  }
  const auto rate = [](size_t each) {
    return benchmark::Counter(static_cast<double>(each), benchmark::Counter::kIsIterationInvariantRate);
  };
  state.counters["bytes"] = rate(panel);
  state.counters["products"] = rate(size_t{tiles::kPanelRows} * kInputs * tokens);
}

}  // namespace
}  // namespace hexatile::kernels

int main(int count, char** arguments) {
  using namespace hexatile;
  for (const kernels::Kernels* set : kernels::cpu_kernel_sets()) {
    for (size_t index = 0; index < kTypes.size(); ++index) {
      const kernels::MatmulKernel* kernel = &set->matmul->by_type[index];
      if (kernel->multiply == nullptr) continue;
      const std::string name = std::string(set->name) + "/" + kTypes[index].name;
      auto* added =
          benchmark::RegisterBenchmark(name.c_str(), kernels::multiply, kernel, static_cast<Type>(index));
      for (const int tokens : {1, 2, 4, 16, 64}) added->Arg(tokens);
    }
  }
  benchmark::Initialize(&count, arguments);
  if (benchmark::ReportUnrecognizedArguments(count, arguments)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
