// The matrix products of attention.
#include "kernels/hmx/attention.h"

#include "platform/hexagon/hmx.h"

namespace hexatile::kernels::hvx {
namespace {

namespace unit = ::hexatile::hmx;
static_assert(kHalfTileBytes == unit::kTileBytes && kSpanGroups <= unit::kMaxDeepTiles);

// A Hadamard matrix of ones and minus ones, by tiles of columns. Its top left corners are the smaller ones.
void fill_hadamard(std::byte* out, uint32_t tiles) {
  const Vector lanes = Q6_Vuh_vlsr_VuhR(Q6_V_lo_W(Q6_Wuh_vzxt_Vub(word_offsets())), 2);
  for (uint32_t tile = 0; tile < tiles; ++tile) {
    const Vector columns = Q6_Vh_vadd_VhVh(lanes, splat_half(static_cast<uint16_t>(tile * kTileRows)));
    Vector rows = Q6_V_vsplat_R(1 << 16);
#pragma clang loop unroll_count(4)
    for (uint32_t pair = 0; pair < tiles * kTilePairs; ++pair, out += kVectorBytes) {
      const Vector signs = Q6_Vh_vasl_VhR(Q6_Vh_vpopcount_Vh(Q6_V_vand_VV(rows, columns)), 15);
      raw::store(out, Q6_V_vor_VV(signs, splat_half(half_power_of_two(0))));
      rows = Q6_Vh_vadd_VhVh(rows, Q6_Vh_vsplat_R(2));
    }
  }
}

void fill_constants(const TileShape& shape) {
  std::byte* const constants = shape.constants;
  std::byte* bias = constants;
  for (const int32_t exponent :
       {-kQueryBits, -kProductBits - (shape.out_rotation != 0 ? kRotationBits : 0), 0}) {
    raw::store(bias, Q6_V_vsplat_R(half_power_of_two(exponent)));
    raw::store(bias + kVectorBytes, Q6_V_vzero());
    bias += unit::kBiasBytes;
  }
  // Each of a row's 32 copies of its centre takes off a share.
  const Vector share = splat_half(0x8000 | half_power_of_two(kQueryBits - 5));
  fill_vectors(constants + kHalfTileBytes, kHalfTileBytes, share);
  fill_hadamard(constants + 2 * kHalfTileBytes, shape.rotation_tiles());
}

bool take_flag(std::byte* overflow_flag) {
  const Vector flag = raw::load(overflow_flag);
  raw::store(overflow_flag, Q6_V_vzero());
  return any(Q6_Q_vcmp_gt_VuwVuw(flag, Q6_V_vzero()));
}

// Calls body(first, count) for each run of set bits.
template <class Body>
[[gnu::always_inline]] inline void for_each_run(uint32_t bits, Body body) {
  while (bits != 0) {
    const uint32_t later = bits & (bits + (bits & -bits));
    body(__builtin_ctz(bits), __builtin_popcount(bits ^ later));
    bits = later;
  }
}

// With small heads HMX needs a tile every 15 packets, so the usual case has a loop of its own.
void multiply_keys(const TileTask& task) {
  const CacheTiles& cache = task.shape->keys;
  const uint32_t depth = (task.shape->stack - 1) * cache.head_tiles + cache.tiles;
  const uint32_t stride = cache.group_stride;
  const std::byte* queries = task.queries;
  const std::byte* shifts = task.centred && !masks_in_fp32(task) ? task.shifts : nullptr;
  std::byte* scores = task.scores;
  unit::load_bias(bias_blocks(task));
  const auto for_each_group = [&](auto multiply) __attribute__((always_inline)) {
    for_each_run(task.mask.visible, [&](uint32_t first, uint32_t count) __attribute__((always_inline)) {
      const std::byte* keys = task.keys + first * stride;
      for (uint32_t i = 0; i < count; ++i, keys += stride, scores += kHalfTileBytes) {
        unit::clear();
        multiply(keys);
        unit::store(scores);
      }
    });
  };
  if (shifts == nullptr && depth - 1 < unit::kMaxDeepTiles)
    return for_each_group([&](const std::byte* keys) { unit::multiply(queries, keys, depth); });
  for_each_group([&](const std::byte* keys) {
    unit::multiply(queries, keys, depth);
    if (shifts != nullptr) unit::multiply(shifts, shift_weights(task), 1);
  });
}

void multiply_values(const TileTask& task) {
  const CacheTiles cache = task.shape->values;
  const uint32_t stack = task.shape->stack;
  const uint32_t visible = task.mask.visible;
  const std::byte* scores = task.scores;
  std::byte* products = task.raw_products;
  unit::load_bias(bias_blocks(task) + unit::kBiasBytes);
  for (uint32_t head = 0; head < stack; ++head) {
    const std::byte* values = task.values + head * cache.head_tiles * cache.tile_stride;
    for (uint32_t tile = 0; tile < cache.tiles;
         ++tile, values += cache.tile_stride, products += kHalfTileBytes) {
      const std::byte* weights = scores;
      unit::clear();
      for_each_run(visible, [&](uint32_t first, uint32_t count) {
        unit::multiply(weights, values + first * kHalfTileBytes, count);
        weights += count * kHalfTileBytes;
      });
      unit::store(products);
    }
  }
}

void rotate(const TileTask& task, const std::byte* from, uint32_t tiles, uint32_t run, std::byte* to) {
  const uint32_t depth = run / kTileRows;
  const uint32_t stride = task.shape->rotation_tiles() * kHalfTileBytes;
  unit::load_bias(bias_blocks(task) + 2 * unit::kBiasBytes);
  for (uint32_t tile = 0; tile < tiles; ++tile, to += kHalfTileBytes) {
    const uint32_t column = tile & (depth - 1);
    unit::clear();
    unit::multiply(from + (tile - column) * kHalfTileBytes, hadamard_weights(task) + column * stride, depth);
    unit::store(to);
  }
}

void rotate_queries(const TileTask& task) {
  rotate(task, task.packed_queries, task.shape->keys.tiles, task.shape->query_rotation, task.queries);
}

void rotate_products(const TileTask& task) {
  rotate(task, task.raw_products, task.shape->values.tiles, kOutRotation, task.products);
}

}  // namespace

constinit const AttentionTileKernels kAttentionTileKernels = {
    .summarise = summarise_groups,
    .fill_constants = fill_constants,
    .take_flag = take_flag,
    .pack_keys = pack_keys,
    .pack_values = pack_values,
    .pack_queries = pack_queries,
    .multiply_keys = multiply_keys,
    .multiply_values = multiply_values,
    .rotate_queries = rotate_queries,
    .rotate_products = rotate_products,
    .start = start_softmax,
    .centre = centre_on_levels,
    .softmax = softmax_tile,
    .accumulate = accumulate_products,
    .finish = finish_rows,
};

}  // namespace hexatile::kernels::hvx
