#include "device/ops/rows.h"

#include "tiles/tiles.h"

namespace hexatile::device {

bool can_convert(Type from, Type to) {
  const bool casts = (from == Type::kF32 && to == Type::kI32) || (from == Type::kI32 && to == Type::kF32);
  return from == to || casts || ((is_float(from) || is_quantised(from)) && tiles::can_encode(to));
}

void convert_row(const kernels::RowKernels& kernels, Type from, const std::byte* source, uint32_t count,
                 Type to, std::byte* destination) {
  if (from == to) {
    const uint32_t bytes = row_bytes(from, count);
    const uintptr_t low_bits =
        reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(destination) | bytes;
    if (low_bits % sizeof(float) == 0 && bytes >= kVectorBytes) {
      kernels.to_floats(Type::kF32, source, bytes / sizeof(float), reinterpret_cast<float*>(destination));
    } else {
      __builtin_memmove(destination, source, bytes);
    }
  } else if (to == Type::kF32) {
    kernels.to_floats(from, source, count, reinterpret_cast<float*>(destination));
  } else if (from == Type::kF32) {
    kernels.from_floats(to, reinterpret_cast<const float*>(source), count, destination);
  } else {
    Chunk values;
    for (uint32_t first = 0; first < count; first += kChunkValues) {
      const uint32_t size = std::min(kChunkValues, count - first);
      kernels.to_floats(from, source + row_bytes(from, first), size, values.data());
      // F16 and BF16 values often fall exactly between two codes, where only the scalar encoder rounds as
      // ggml does.
      (is_quantised(to) ? tiles::encode_row : kernels.from_floats)(to, values.data(), size,
                                                                   destination + row_bytes(to, first));
    }
  }
}

}  // namespace hexatile::device
