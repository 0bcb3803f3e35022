#include "kernels/matmul.h"

#include "kernels/hvx/dot_floats.h"
#include "kernels/hvx/dot_slices.h"
#include "kernels/hvx/dot_tiles.h"

namespace hexatile::kernels::hvx {
namespace {

// Formats with one recipe get one function, and so can share its result.
template <TileRecipe kRecipe>
void quantise_for(const float* values, uint32_t inputs, std::byte* prepared) {
  quantise_tiles(kRecipe, values, inputs, prepared);
}

template <class Format>
constexpr MatmulKernel kernel_for(Format /*format*/) {
  if constexpr (!tiles::Quantised<Format>) {
    return {FloatDot<Format, 1>::kHalves ? prepare_halves : prepare_floats,
            multiply_in_groups<FloatDot, Format, 4>};
  } else if constexpr (Format::kLayout.block_inputs() == tiles::kTileInputs) {
    return {quantise_for<TileDot<Format, 1>::kRecipe>, multiply_in_groups < TileDot, Format,
            Format::kLayout.has_exponent      ? 1
            : Format::kLayout.high.width != 0 ? 2
                                              : 4 > };
  } else {
    return {quantise_slices, multiply_in_groups<SliceDot, Format, 2>};
  }
}

}  // namespace

extern const MatmulKernels kMatmulKernels;
constinit const MatmulKernels kMatmulKernels = {
    tiles::AllFormats::table<MatmulKernel>([](auto format) { return kernel_for(format); })};

}  // namespace hexatile::kernels::hvx
