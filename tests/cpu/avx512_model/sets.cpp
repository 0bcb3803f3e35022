#include <array>

#include "kernels/kernels.h"

// Linked ahead of the kernel library, this offers the modelled AVX-512 set alone.
namespace hexatile::kernels {
namespace avx512_model {
extern const RowKernels kRowKernels;
extern const MatmulKernels kMatmulKernels;
extern const AttentionKernels kAttentionKernels;
extern const RecurrentKernels kRecurrentKernels;
}  // namespace avx512_model

std::span<const Kernels* const> cpu_kernel_sets() {
  using namespace avx512_model;
  static constexpr Kernels kSet = {"avx512_model",     &kRowKernels,       &kMatmulKernels,
                                   &kAttentionKernels, &kRecurrentKernels, nullptr};
  static constexpr std::array kSets = {&kSet};
  return kSets;
}

}  // namespace hexatile::kernels
