#include "kernels/matmul.h"

#include "kernels/cpu/floats.h"
#include "kernels/cpu/quantised.h"

namespace hexatile::kernels::HEXATILE_ISA {

extern const MatmulKernels kMatmulKernels;
constinit const MatmulKernels kMatmulKernels = {
    tiles::AllFormats::table<MatmulKernel>([]<class Format>(Format) {
      if constexpr (tiles::Quantised<Format>) {
        return MatmulKernel{quantise, multiply_quantised<Format>};
      } else {
        return MatmulKernel{copy_floats, multiply_floats<Format>};
      }
    })};

}  // namespace hexatile::kernels::HEXATILE_ISA
