// Calls each matmul kernel once between two marks, for scripts/count_arm_instructions.sh to find in QEMU's
// trace. Before each call it prints the format, the set, the tokens and the tiles.

#include <cstdio>

#include "kernels/kernels.h"
#include "kernels/matmul.h"

extern "C" [[gnu::noinline]] void trace_mark() { __asm__ volatile("" ::: "memory"); }

int main() {
  using namespace hexatile;
  constexpr uint32_t kInputs = tiles::kSliceInputs;
  constexpr uint32_t kTiles = 2 * kInputs / tiles::kTileInputs;
  constexpr uint32_t kStride = kernels::prepared_bytes(Type::kF32, kInputs);
  // No kernel branches on its data, so zeros will do.
  alignas(kVectorBytes) static std::byte panel[tiles::panel_bytes(Type::kF32, kInputs)];
  alignas(kVectorBytes) static std::byte prepared[kernels::kMaxPanelTokens * kStride];
  alignas(kVectorBytes) static float sums[kernels::kMaxPanelTokens * tiles::kPanelRows];
  const auto sets = kernels::cpu_kernel_sets();
  for (size_t type = 0; type < kTypes.size(); ++type) {
    for (const kernels::Kernels* set : sets.first(sets.size() - 1)) {
      const auto multiply = set->matmul->by_type[type].multiply;
      if (multiply == nullptr) continue;
      for (const uint32_t tokens : {1U, kernels::kMaxPanelTokens}) {
        std::fprintf(stderr, "call %s %s %u %u\n", kTypes[type].name, set->name, tokens, kTiles);
        trace_mark();
        multiply({panel, 0, kInputs, kInputs, prepared, kStride, tokens, sums});
        trace_mark();
      }
    }
  }
}
