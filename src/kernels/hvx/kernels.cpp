#include "kernels/kernels.h"

namespace hexatile::kernels {

namespace hvx {
extern const RowKernels kRowKernels;
extern const MatmulKernels kMatmulKernels;
extern const AttentionKernels kAttentionKernels;
}  // namespace hvx

const Kernels& hexagon_kernels() {
  static constexpr Kernels kKernels = {"hvx", &hvx::kRowKernels, &hvx::kMatmulKernels,
                                       &hvx::kAttentionKernels, nullptr};
  return kKernels;
}

}  // namespace hexatile::kernels
