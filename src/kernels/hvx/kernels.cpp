#include "kernels/kernels.h"

namespace hexatile::kernels {

namespace hvx {
extern const RowKernels kRowKernels;
extern const MatmulKernels kMatmulKernels;
extern const AttentionKernels kAttentionKernels;
extern const RecurrentKernels kRecurrentKernels;
extern const HmxKernels kHmxKernels;
}  // namespace hvx

const Kernels& hexagon_kernels() {
  static constexpr Kernels kKernels = {"hvx",
                                       &hvx::kRowKernels,
                                       &hvx::kMatmulKernels,
                                       &hvx::kAttentionKernels,
                                       &hvx::kRecurrentKernels,
                                       &hvx::kHmxKernels};
  return kKernels;
}

}  // namespace hexatile::kernels
