// The two matrix products of attention, and the accumulation of the second into the outputs.
#include "kernels/hmx/attention.h"

#include "platform/hexagon/hmx.h"

namespace hexatile::kernels::hvx {
namespace {

namespace unit = ::hexatile::hmx;
static_assert(kHalfTileBytes == unit::kTileBytes);

const std::byte* score_bias(const ChunkTiles& chunk) { return chunk.constants; }
const std::byte* output_bias(const ChunkTiles& chunk) { return chunk.constants + unit::kBiasBytes; }
const std::byte* ones(const ChunkTiles& chunk) { return chunk.constants + kHalfTileBytes; }

void fill_constants(std::byte* constants, uint32_t blocks) {
  std::byte* bias = constants;
  for (const int32_t exponent : {-kQueryBits, -kWeightBits - kSumBits}) {
    raw::store(bias, Q6_V_vsplat_R(half_power_of_two(exponent)));
    raw::store(bias + kVectorBytes, Q6_V_vzero());
    bias += unit::kBiasBytes;
  }
  for (uint32_t i = kHalfTileBytes; i < constant_tiles(blocks) * kHalfTileBytes; i += kVectorBytes) {
    raw::store(constants + i, splat_half(half_power_of_two(0)));
  }
}

void multiply_keys(const TileProducts& products) {
  const ChunkTiles chunk = products.chunk;
  const std::byte* queries = products.queries;
  const std::byte* shifts = products.shifts;
  std::byte* scores = products.scores;
  unit::load_bias(score_bias(chunk));
  for (uint32_t left = products.visible; left != 0; left &= left - 1) {
    const uint32_t first = 2 * __builtin_ctz(left);
    for (uint32_t group = first; group < first + 2; ++group, scores += kHalfTileBytes) {
      unit::clear();
      unit::multiply(queries, chunk.keys + group * chunk.key_tiles * kHalfTileBytes, chunk.key_tiles);
      if (shifts != nullptr) unit::multiply(shifts, ones(chunk), 1);
      unit::store(scores);
    }
  }
}

// One more column of tiles, all ones, sums the weights as they were rounded.
void multiply_values(const TileProducts& products) {
  const ChunkTiles chunk = products.chunk;
  unit::load_bias(output_bias(chunk));
  for (uint32_t column = 0; column <= chunk.value_tiles; ++column) {
    const std::byte* values =
        column < chunk.value_tiles ? chunk.values + column * 2 * chunk.blocks * kHalfTileBytes : ones(chunk);
    const std::byte* weights = products.scores;
    unit::clear();
    for (uint32_t left = products.visible; left != 0;) {
      const uint32_t after_run = left & (left + (left & -left));
      const uint32_t tiles = 2 * __builtin_popcount(left ^ after_run);
      unit::multiply(weights, values + 2 * __builtin_ctz(left) * kHalfTileBytes, tiles);
      weights += tiles * kHalfTileBytes;
      left = after_run;
    }
    unit::store(products.outputs + column * kHalfTileBytes);
  }
}

void accumulate(const ScoreTile& tile) {
  const QueryTile& rows = tile.rows;
  const uint32_t columns = tile.products.chunk.value_tiles;
  const uint32_t size = columns * kLanes;
  const Vector unscale = splat_half(half_power_of_two(kSumBits));
  const Vector factors = raw::load(rows.factors);
  Vector largest = Q6_V_vzero();
  Vector sums = Q6_V_vzero();
  WordBroadcast broadcast;
  for (uint32_t pair = 0; pair < kRowPairs; ++pair) {
    const Vector even_factor = broadcast(factors);
    broadcast.next();
    const Vector odd_factor = broadcast(factors);
    broadcast.next();
    const std::byte* products = tile.products.outputs + pair * kVectorBytes;
    float* outputs = rows.outputs + 2 * pair * size;
    HEXATILE_NO_PIPELINING
    for (uint32_t column = 0; column < columns; ++column, products += kHalfTileBytes, outputs += kLanes) {
      const Vector halves = raw::load(products);
      largest = Q6_Vh_vmax_VhVh(largest, half_magnitudes(halves));
      const Qf32Pair more = qf32_mul_hf(halves, unscale);
      const Vector even = to_sf(qf32_add(more.even, qf32_mul(raw::load(outputs), even_factor)));
      const Vector odd = to_sf(qf32_add(more.odd, qf32_mul(raw::load(outputs + size), odd_factor)));
      raw::store(outputs, even);
      raw::store(outputs + size, odd);
    }
    sums = Q6_V_valign_VVI(raw::load(products), sums, 4);
  }
  flag_overflow(tile.overflow_flag, largest);
  add_to_sums(rows, 0, widen_halves({Q6_V_hi_W(Q6_Wuw_vunpack_Vuh(sums))}) * splat(1 << kSumBits));
}

}  // namespace

constinit const AttentionTileKernels kAttentionTileKernels = {
    .fill_constants = fill_constants,
    .pack_keys = pack_keys,
    .pack_values = pack_values,
    .pack_queries = pack_queries,
    .multiply_keys = multiply_keys,
    .multiply_values = multiply_values,
    .softmax = softmax_tile,
    .pack_shifts = pack_shifts,
    .accumulate = accumulate,
};

}  // namespace hexatile::kernels::hvx
