#include "device/matmul/untiled.h"

#include "device/ops/rows.h"

namespace hexatile::device {

void multiply_untiled(Context& context, const View& weights, const View& input, const View& out) {
  const kernels::RowKernels& kernels = *context.kernels().rows;
  const uint32_t inputs = input.shape[0];
  const uint32_t share2 = input.shape[2] / weights.shape[2];
  const uint32_t share3 = input.shape[3] / weights.shape[3];
  const std::array<uint32_t, 4> rows = {inputs, weights.shape[1], input.shape[2], input.shape[3]};
  for_each_row(context, rows, {}, [&](const RowIndex& at) {
    const std::byte* row = weights.row(at.i1, at.i2 / share2, at.i3 / share3);
    Chunk values;
    for (uint32_t first = 0; first < inputs; first += kChunkValues) {
      const uint32_t count = std::min(kChunkValues, inputs - first);
      kernels.to_floats(weights.type, row + row_bytes(weights.type, first), count, values.data());
      for (uint32_t token = 0; token < input.shape[1]; ++token) {
        const float sum = kernels.dot(values.data(), input.row<float>(token, at.i2, at.i3) + first, count);
        float& result = out.row<float>(token, at.i2, at.i3)[at.i1];
        result = first == 0 ? sum : result + sum;
      }
    }
  });
  context.cache().wrote(out.data, out.extent());
}

}  // namespace hexatile::device
