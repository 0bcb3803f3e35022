// Conversions between floats and the types of the KV cache. Other types use the scalar code in tiles/.
#include <algorithm>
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
constexpr uint32_t kSlicesAtOnce = 4;

// Lane 4b + s has the largest magnitude of block b of slice s.
[[gnu::always_inline]] inline Floats block_magnitudes(const float* x, uint32_t slices) {
  const Ints slice_of_lane = Ints{word_offsets()} & splat_int(4 * (kSlicesAtOnce - 1));
  Ints all = splat_int(0);
#pragma GCC unroll 1
  for (uint32_t slice = 0; slice < slices; ++slice, x += kSliceInputs) {
    std::array<Ints, 2 * kSliceVectors - 1> tree;  // with its leaves first
    unrolled<kSliceVectors>([&](uint32_t i) { tree[i] = magnitude_bits(load(x + i * kLanes)); });
    unrolled<kSliceVectors - 1>([&](uint32_t i) {
      const auto [even, odd] = unzip(from_bits(tree[2 * i]), from_bits(tree[2 * i + 1]));
      tree[kSliceVectors + i] = max(bits_of(even), bits_of(odd));
    });
    all = select(greater(splat_int(static_cast<int32_t>(4 * slice)), slice_of_lane), all,
                 max_of_runs(tree.back(), kSlicesAtOnce));
  }
  return from_bits(all);
}

// Controls of vdelta that move the quants of four blocks, and their scales, to their places in the first 128
// bytes. The third vector marks the scales' bytes.
alignas(kVectorBytes) constexpr auto kBlockLayout = [] {
  std::array<std::array<uint8_t, kVectorBytes>, 3> controls{};
  for (uint32_t to = 0; to < kVectorBytes; ++to) {
    const uint32_t block = to / sizeof(BlockQ8);
    const uint32_t byte = to % sizeof(BlockQ8);
    const bool is_scale = byte < sizeof(uint16_t);
    const uint32_t from =
        is_scale ? 4 * kSlicesAtOnce * block + byte : kBlock * block + byte - sizeof(uint16_t);
    controls[2][to] = is_scale ? 0xFF : 0;
    // vdelta crosses the longest distance first.
    for (uint32_t distance = kVectorBytes / 2, at = from; distance != 0; distance /= 2) {
      const uint32_t step = (at ^ to) & distance;
      controls[is_scale ? 1 : 0][at ^= step] |= step;
    }
  }
  return controls;
}();

// Up to 32 blocks share a reciprocal, and the rounding of their scales.
[[gnu::always_inline]] inline void encode_slices(const float* x, uint32_t slices, std::byte* blocks) {
  const Floats scales = block_magnitudes(x, slices) * splat(1.0F / 127);
  Vector factors = (inverse_of(scales) * splat(0x1p16F)).vector;
  Vector halves = narrow_magnitudes(scales).vector;
  const Predicate is_scale = Q6_Q_vcmp_gt_VubVub(raw::load(&kBlockLayout[2]), Q6_V_vzero());
#pragma GCC unroll 1
  for (; slices != 0; --slices, x += kSliceInputs, blocks += kSliceVectors * sizeof(BlockQ8)) {
    Slice fixed;
    unrolled<kSliceVectors>([&](uint32_t i) {
      const Vector lane =
          Q6_V_vxor_VV(word_offsets(), Q6_Vb_vsplat_R(static_cast<int32_t>(4 * kSlicesAtOnce * i)));
      fixed[i] = from_bits(truncate(load(x + i * kLanes) * Floats{Q6_V_vdelta_VV(factors, lane)}));
    });
    // Each half of the slice is 136 bytes: a vector, and the last 8 quants.
    unrolled<2>([&](uint32_t half) {
      const Floats* four = &fixed[4 * half];
      const Vector quants = Q6_Vb_vdeal_Vb(
          Q6_Vb_vdeal_Vb(Q6_Vb_vshuffe_VbVb(Q6_Vh_vround_VwVw_sat(four[3].vector, four[1].vector),
                                            Q6_Vh_vround_VwVw_sat(four[2].vector, four[0].vector))));
      const Vector own_scales = half == 0 ? halves : Q6_V_vror_VR(halves, kVectorBytes / 2);
      const Vector merged = Q6_V_vmux_QVV(is_scale, Q6_V_vdelta_VV(own_scales, raw::load(&kBlockLayout[1])),
                                          Q6_V_vdelta_VV(quants, raw::load(&kBlockLayout[0])));
      store_unaligned(blocks + half * 4 * sizeof(BlockQ8) + 8, quants);
      store_unaligned(blocks + half * 4 * sizeof(BlockQ8), merged);
    });
    factors = Q6_V_vror_VR(factors, 4);
    halves = Q6_V_vror_VR(halves, 4);
  }
}
#endif

[[gnu::noinline]] void encode_q8_0(const float* values, uint32_t count, std::byte* row) {
#ifdef HEXATILE_ISA_HVX
#pragma GCC unroll 1
  for (uint32_t slices = 0; (slices = std::min(count / kSliceInputs, kSlicesAtOnce)) != 0;) {
    encode_slices(values, slices, row);
    count -= slices * kSliceInputs;
    values += slices * kSliceInputs;
    row += slices * kSliceVectors * sizeof(BlockQ8);
  }
#endif
  encode_blocks<BlockQ8>(values, count, row);
}

[[gnu::noinline]] void encode_f16(const float* values, uint32_t count, uint16_t* row) {
#ifdef HEXATILE_ISA_HVX
#pragma GCC unroll 1
  for (; count >= 4 * kLanes; count -= 4 * kLanes, values += 4 * kLanes, row += 4 * kLanes) {
    std::array<Vector, 2> halves;
    unrolled<2>([&](uint32_t i) {
      const Floats first = load(values + 2 * i * kLanes);
      const Floats second = load(values + (2 * i + 1) * kLanes);
      const Vector signs =
          Q6_V_vand_VV(Q6_Vh_vpacko_VwVw(second.vector, first.vector), Q6_Vh_vsplat_R(0x8000));
      halves[i] = Q6_V_vor_VV(
          Q6_Vh_vpacke_VwVw(narrow_magnitudes(second).vector, narrow_magnitudes(first).vector), signs);
    });
    unrolled<2>([&](uint32_t i) { store_unaligned(row + 2 * i * kLanes, halves[i]); });
  }
#endif
  for_each_vector(count, [&](uint32_t first, uint32_t lanes) {
    store_halves(row + first, load_first(values + first, lanes), lanes);
  });
}

// Graphs compute indices in floats. On HVX a whole result may be an ulp or two short, and must not lose 1.
Ints to_index(Floats value) {
#ifdef HEXATILE_ISA_HVX
  value = select(greater(splat(0x1p20F), abs(value)), from_bits(bits_of(value) + splat_int(2)), value);
#endif
  return truncate(clamp(value, -0x1p31F, 0x1.fffffep30F));
}

void copy(const float* from, uint32_t count, float* to) {
  map(count, to, [](Floats value) { return value; }, from);
}

}  // namespace

void decimate(const float* x, uint32_t stride, uint32_t count, float* out) {
  if (stride == 1) return copy(x, count, out);
  uint32_t done = 0;
  // The last of these loads ends before the last value that is wanted.
  for (; stride == 2 && done + kLanes < count; done += kLanes)
    store(out + done, unzip(load(x + 2 * done), load(x + 2 * done + kLanes))[0]);
  for (; done < count; ++done) out[done] = x[done * stride];
}

void to_floats(Type type, const std::byte* row, uint32_t count, float* out) {
  switch (type) {
    case Type::kI32:
      return map<1>(
          count, out, [](Floats bits) { return HEXATILE_ISA::to_floats(bits_of(bits)); },
          reinterpret_cast<const float*>(row));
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
    case Type::kI32:
      return map<1>(
          count, reinterpret_cast<float*>(row), [](Floats value) { return from_bits(to_index(value)); },
          values);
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
