#include "device/matmul/projection.h"

#include "kernels/rows.h"

namespace hexatile::device {

void store_sums(const Context& context, const Projection& projection, uint32_t matrix, uint32_t token,
                uint32_t first_row, uint32_t count, float* sums, float* up) {
  const kernels::RowKernels& kernels = *context.kernels().rows;
  const Projection::Data& data = projection.data[matrix];
  const uint32_t row = projection.output_row(token);
  float* out = reinterpret_cast<float*>(data.out + row * data.out_stride) + first_row;
  const float* residual = nullptr;
  if (matrix == 0 && projection.residual != nullptr) {
    residual =
        reinterpret_cast<const float*>(projection.residual + row * projection.residual_stride) + first_row;
  }

  // The last step writes the output itself.
  if (data.bias != nullptr) {
    kernels.add(sums, data.bias + first_row, count, up != nullptr || residual != nullptr ? sums : out);
  }
  if (up != nullptr) {
    if (const float* bias = projection.data[1].bias) kernels.add(up, bias + first_row, count, up);
    kernels.glu(projection.activation, sums, up, count, residual != nullptr ? sums : out);
  }
  if (residual != nullptr) {
    kernels.add(sums, residual, count, out);
  } else if (up == nullptr && data.bias == nullptr) {
    kernels.to_floats(Type::kF32, reinterpret_cast<const std::byte*>(sums), count, out);
  }
}

}  // namespace hexatile::device
