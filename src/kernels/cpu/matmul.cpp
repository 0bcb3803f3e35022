#include "kernels/matmul.h"

#include "kernels/cpu/floats.h"
#include "kernels/cpu/long_tiles.h"
#include "kernels/cpu/quantised.h"

#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
#include "kernels/arm/matmul_halves.h"
#endif

namespace hexatile::kernels::HEXATILE_ISA {

extern const MatmulKernels kMatmulKernels;
constinit const MatmulKernels kMatmulKernels = {
    tiles::AllFormats::table<MatmulKernel>([]<class Format>(Format) {
      if constexpr (tiles::Quantised<Format>) {
        return MatmulKernel{.multiply = multiply_quantised<Format>,
                            .prepare_batch = quantise_batch<coding_of<Format>()>,
                            .min_long_tokens = kMinLongTokens,
                            .choose_long_tiles = choose_long_tiles};
      } else {
        return MatmulKernel{.multiply = multiply_floats<Format>, .prepare_batch = prepare_each<copy_floats>};
      }
    }),
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
    {.multiply = multiply_halves, .prepare_batch = prepare_each<round_to_halves>},
#endif
};

}  // namespace hexatile::kernels::HEXATILE_ISA
