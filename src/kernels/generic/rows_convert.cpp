// Conversions between floats and the types of the KV cache. Other types use the scalar code in tiles/.
#include <array>

#include "base/half.h"
#include "kernels/generic/rows_internal.h"
#include "tiles/tiles.h"

#ifdef HEXATILE_ISA_HVX
#include "kernels/hvx/slice.h"
#endif

namespace hexatile::kernels::HEXATILE_ISA::rows {
namespace {

constexpr uint32_t kBlock = 32;
constexpr uint32_t kBlockVectors = kBlock / kLanes;

struct BlockQ8 {
  uint16_t scale;
  std::array<int8_t, kBlock> values;
};

struct BlockQ4 {
  uint16_t scale;
  std::array<uint8_t, kBlock / 2> nibbles;  // value i low, value i + 16 high, each plus 8
};

void scale_bytes(const int8_t* values, uint16_t scale, float* out) {
  const Floats factor = splat(half_to_float(scale));
  for (uint32_t i = 0; i < kBlock; i += kLanes) {
    store(out + i, HEXATILE_ISA::to_floats(load_bytes(values + i)) * factor);
  }
}

void decode(const BlockQ8& block, float* out) { scale_bytes(block.values.data(), block.scale, out); }

void decode(const BlockQ4& block, float* out) {
  std::array<int8_t, kBlock> values;
  for (uint32_t i = 0; i < kBlock / 2; ++i) {
    values[i] = static_cast<int8_t>((block.nibbles[i] & 15) - 8);
    values[i + kBlock / 2] = static_cast<int8_t>((block.nibbles[i] >> 4) - 8);
  }
  scale_bytes(values.data(), block.scale, out);
}

// The largest of function(x) over a block, in every lane.
template <class Function>
Floats block_max(const float* x, Function function) {
  Floats most = function(load(x));
  for (uint32_t i = 1; i < kBlockVectors; ++i) most = max(most, function(load(x + i * kLanes)));
  return max_lanes(most);
}

// A block too small for its scale to be a half becomes zeros.
Floats inverse_of(Floats scale) {
  return select(greater(abs(scale), splat(0x1p-100F)), reciprocal(scale), splat(0));
}

void encode(const float* x, BlockQ8& block) {
  const Floats scale = block_max(x, [](Floats value) { return abs(value); }) * splat(1.0F / 127);
  const Floats inverse = inverse_of(scale);
  store_halves(&block.scale, scale, 1);
  for (uint32_t i = 0; i < kBlock; i += kLanes) {
    store_bytes(&block.values[i], round_to_ints(clamp(load(x + i) * inverse, -127, 127)));
  }
}

void encode(const float* x, BlockQ4& block) {
  const Floats highest = block_max(x, [](Floats value) { return value; });
  const Floats lowest = negate(block_max(x, [](Floats value) { return negate(value); }));
  // The value of largest magnitude maps to -8. Where both signs reach it, ggml takes the first.
  float extreme = first_lane(select(greater(negate(lowest), highest), lowest, highest));
  if (first_lane(lowest) == -extreme) {
    uint32_t first = 0;
    while (first + 1 < kBlock && x[first] != extreme && x[first] != -extreme) ++first;
    extreme = x[first];
  }
  const Floats inverse = inverse_of(splat(extreme * -0.125F));
  block.scale = float_to_half(extreme * -0.125F);
  std::array<int8_t, kBlock> values;
  for (uint32_t i = 0; i < kBlock; i += kLanes) {
    store_bytes(&values[i], truncate(clamp(mul_add(load(x + i), inverse, splat(8.5F)), 0, 15)));
  }
  for (uint32_t i = 0; i < kBlock / 2; ++i) {
    block.nibbles[i] = static_cast<uint8_t>(values[i] | (values[i + kBlock / 2] << 4));
  }
}

template <class Block>
void decode_blocks(const std::byte* row, uint32_t count, float* out) {
  for (uint32_t i = 0; i < count / kBlock; ++i)
    decode(reinterpret_cast<const Block*>(row)[i], out + i * kBlock);
}

template <class Block>
void encode_blocks(const float* values, uint32_t count, std::byte* row) {
  for (uint32_t i = 0; i < count / kBlock; ++i) encode(values + i * kBlock, reinterpret_cast<Block*>(row)[i]);
}

#ifdef HEXATILE_ISA_HVX
// Eight blocks share their reductions and their reciprocal.
[[gnu::always_inline]] inline void encode_slice(const float* x, std::byte* blocks) {
  const Slice slice = load_deinterleaved(x, kSliceInputs);
  Ints largest = magnitude_bits(slice[0]);
  unrolled<kSliceVectors - 1>([&](uint32_t i) { largest = max(largest, magnitude_bits(slice[i + 1])); });
  const Floats scale = from_bits(max_of_runs(largest, kBlock / kSliceVectors)) * splat(1.0F / 127);
  const Floats factor = inverse_of(scale) * splat(0x1p16F);
  const auto bytes = [&](uint32_t first) {
    const auto fixed = [&](uint32_t i) { return truncate(slice[first + i] * factor).vector; };
    return Q6_Vb_vshuffe_VbVb(Q6_Vh_vround_VwVw_sat(fixed(3), fixed(1)),
                              Q6_Vh_vround_VwVw_sat(fixed(2), fixed(0)));
  };
  const Pair quants = Q6_W_vshuff_VVR(bytes(4), bytes(0), -4);
  const Vector halves = narrow_to_halves(scale).vector;
  // Each half of the slice is 136 bytes: a vector, and the last 8 quants.
  unrolled<2>([&](uint32_t half) {
    const Vector own = half == 0 ? Q6_V_lo_W(quants) : Q6_V_hi_W(quants);
    Vector merged = own;
    unrolled<4>([&](uint32_t block) {
      const auto start = static_cast<int32_t>(block * sizeof(BlockQ8));
      merged = Q6_V_vmux_QVV(Q6_Q_vsetq_R(start), merged,
                             Q6_V_vror_VR(halves, static_cast<int32_t>(16 * (4 * half + block)) - start));
      merged = Q6_V_vmux_QVV(Q6_Q_vsetq_R(start + 2), merged,
                             Q6_V_vror_VR(own, static_cast<int32_t>(block * kBlock) - start - 2));
    });
    store_unaligned(blocks + half * 4 * sizeof(BlockQ8), merged);
    store_unaligned(blocks + half * 4 * sizeof(BlockQ8) + 8,
                    Q6_V_vmux_QVV(Q6_Q_vsetq_R(kVectorBytes - 8), Q6_V_vror_VR(merged, 8), own));
  });
}
#endif

[[gnu::noinline]] void encode_q8_0(const float* values, uint32_t count, std::byte* row) {
#ifdef HEXATILE_ISA_HVX
#pragma GCC unroll 1
  for (; count >= kSliceInputs;
       count -= kSliceInputs, values += kSliceInputs, row += kSliceVectors * sizeof(BlockQ8))
    encode_slice(values, row);
#endif
  encode_blocks<BlockQ8>(values, count, row);
}

[[gnu::noinline]] void encode_f16(const float* values, uint32_t count, uint16_t* row) {
#ifdef HEXATILE_ISA_HVX
#pragma GCC unroll 1
  for (; count >= 4 * kLanes; count -= 4 * kLanes, values += 4 * kLanes, row += 4 * kLanes) {
    std::array<Vector, 4> halves;
    unrolled<4>([&](uint32_t i) { halves[i] = narrow_to_halves(load(values + i * kLanes)).vector; });
    unrolled<2>([&](uint32_t i) {
      store_unaligned(row + 2 * i * kLanes, Q6_Vh_vpacke_VwVw(halves[2 * i + 1], halves[2 * i]));
    });
  }
#endif
  for_each_vector(count, [&](uint32_t first, uint32_t lanes) {
    store_halves(row + first, load_first(values + first, lanes), lanes);
  });
}

void copy(const float* from, uint32_t count, float* to) {
  map(count, to, [](Floats value) { return value; }, from);
}

}  // namespace

void to_floats(Type type, const std::byte* row, uint32_t count, float* out) {
  switch (type) {
    case Type::kF32:
      return copy(reinterpret_cast<const float*>(row), count, out);
    case Type::kF16:
      return for_each_vector(count, [&](uint32_t first, uint32_t lanes) {
        store_first(out + first, load_halves(reinterpret_cast<const uint16_t*>(row) + first, lanes), lanes);
      });
    case Type::kQ8_0:
      return decode_blocks<BlockQ8>(row, count, out);
    case Type::kQ4_0:
      return decode_blocks<BlockQ4>(row, count, out);
    default:
      return tiles::decode_row(type, row, count, out);
  }
}

void from_floats(Type type, const float* values, uint32_t count, std::byte* row) {
  switch (type) {
    case Type::kF32:
      return copy(values, count, reinterpret_cast<float*>(row));
    case Type::kF16:
      return encode_f16(values, count, reinterpret_cast<uint16_t*>(row));
    case Type::kQ8_0:
      return encode_q8_0(values, count, row);
    case Type::kQ4_0:
      return encode_blocks<BlockQ4>(values, count, row);
    default:
      return tiles::encode_row(type, values, count, row);
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA::rows
