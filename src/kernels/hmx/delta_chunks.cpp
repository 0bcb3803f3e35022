// The gated delta rule in chunks of 32 tokens, after Yang, Kautz and Hatamizadeh, "Gated Delta Networks"
// (2025).
//
// Keys and queries are scaled to length 1, and their lengths move into beta, the values and the outputs.
// While no gate is above 0 and beta stays within [0, 2], no column of the state is then longer than
//   bound[t] = decay[t] * bound[t - 1] + the largest magnitude of beta[t] * value[t].
// Dividing token t's state by bound[t] gives the same recurrence with other decays, in which nothing exceeds
// 2 at any magnitude of the data. With those decays, let D[t][s] be their product over s < i <= t, and G[t]
// that over i <= t:
//   T = inverse(I + beta * D * K K' below the diagonal)
//   W = T V - (T * beta * G) K S        what each token writes
//   out = (D * Q K') W + G Q S
//   S = G[31] S + (K' * D[31]) W
// HMX does the products in FP16. The state, the decays and the inversion stay in F32.
#include "kernels/generic/recurrent.h"
#include "kernels/hmx/scaling.h"
#include "platform/hexagon/hmx.h"
#include "platform/matrix_unit.h"

namespace hexatile::kernels::hvx::recurrent {
namespace {

namespace unit = ::hexatile::hmx;

constexpr uint32_t kSize = kDeltaHeadSize;
constexpr uint32_t kRowBytes = kSize * sizeof(float);
constexpr uint32_t kParts = kSize / kLanes;  // the vectors of a row, and the tiles of a chunk
constexpr uint32_t kPairs = kLanes / 2;      // vector p of a tile holds rows 2p and 2p + 1
static_assert(DeltaChunkKernels::kTokens == kLanes);

// What 1 becomes in a tile: of keys, queries or coefficients, and of values or the state. HMX's bias block
// divides each product by the first.
constexpr float kUnit = 0x1p7F;
constexpr float kValueUnit = 0x1p13F;

// Outside these limits, F32's own range would distort the scaling.
constexpr float kLeastMagnitude = 0x1p-100F;
constexpr float kLargestBound = 0x1p40F;
constexpr float kLargestSquares = 0x1p100F;

struct alignas(unit::kTileBytes) Tile {
  std::array<Floats, kPairs> pairs;

  Vector get(uint32_t pair) const { return raw::load(&pairs[pair]); }
  void set(uint32_t pair, Vector halves) { raw::store(&pairs[pair], halves); }
};

// A vector in VTCM, with a lane for each token.
class Lanes {
 public:
  Floats get() const { return {raw::load(&floats_)}; }
  void set(Floats value) { raw::store(&floats_, value.vector); }

 private:
  Floats floats_;
};

// Operands that one deep multiply takes together are adjacent.
struct Tiles {
  Tile state[kParts][kParts];  // by values, then keys; then the state's increment
  Tile queries[kParts];        // then the outputs
  Tile keys[kParts];
  Tile transposed_keys[kParts];
  Tile values[kParts][2];  // V, and K S
  Tile writes[kParts][2];  // W, and Q S
  Tile key_products;
  Tile query_products;
  Tile write_weights[2];
  Tile out_weights[2];
  Lanes system[kLanes];  // the rows of I - inverse(T), of which only the lanes below the diagonal count
  Lanes inverse[kLanes];
  Lanes bias[2];
  Lanes bound;  // of the state, in every lane
  Lanes betas;
  Lanes decays;
  Lanes total_decays;  // G
  Lanes value_factors;
  Lanes out_factors;

  // Between heads, the chunk's tiles make room for a state.
  float* spare_state() { return reinterpret_cast<float*>(queries); }
};
static_assert(sizeof(Tiles) == DeltaChunkKernels::kTileBytes);
static_assert(offsetof(Tiles, system) - offsetof(Tiles, queries) >= kSize * kRowBytes);

Tiles& tiles_at(std::byte* memory) { return *reinterpret_cast<Tiles*>(memory); }
FloatRows rows_of(float* state) { return {reinterpret_cast<std::byte*>(state), kRowBytes}; }

Floats last_lane(Floats value) {
  return WordBroadcast()(Floats{Q6_V_vror_VR(value.vector, kVectorBytes - 4)});
}
// Lane t gets lane t - `distance` of `value`, and the first lanes get `before`.
Floats delayed(Floats value, Floats before, uint32_t distance) {
  return {Q6_V_vlalign_VVR(value.vector, before.vector, static_cast<int32_t>(4 * distance))};
}
// These two compare bits, so that NaN is larger than any number.
Floats larger_magnitude(Floats a, Floats b) { return from_bits(max(bits_of(a), bits_of(b))); }
Floats flag_above(Floats magnitudes, float limit) {
  return select(greater(bits_of(magnitudes), bits_of(splat(limit))), splat(1), splat(0));
}
bool any_of(Floats flags) { return Q6_R_vextract_VR(max_lanes(flags).vector, 0) != 0; }

[[gnu::always_inline]] inline Floats largest_of(const float* row) {
  const Vectors<kParts> parts = load_vectors<kParts>(row);
  return larger_magnitude(larger_magnitude(abs(parts[0]), abs(parts[1])),
                          larger_magnitude(abs(parts[2]), abs(parts[3])));
}

[[gnu::noinline, gnu::flatten]] Floats largest_in_rows(FloatRows rows) {
  return reduce_rows([&](uint32_t row) { return largest_of(rows[row]); },
                     [](Floats a, Floats b) { return larger_magnitude(a, b); });
}

[[gnu::noinline, gnu::flatten]] Floats squares_of_rows(FloatRows rows) {
  return sum_rows([&](uint32_t row) {
    const Vectors<kParts> parts = load_vectors<kParts>(rows[row]);
    return sum_of_products(parts, parts);
  });
}

// The first value of each of `count` rows, then zeros. Scalar loads would be slow in VTCM.
[[gnu::noinline, gnu::flatten]] Floats gather(FloatRows rows, uint32_t count) {
  Vector gathered = Q6_V_vzero();
#pragma GCC unroll 4
  for (uint32_t row = count; row-- != 0;) {
    const auto after = static_cast<int32_t>(offset_in_vector(rows[row]) + 4);
    gathered = Q6_V_vlalign_VVI(gathered, Q6_V_vror_VR(load_around(rows[row]), after), 4);
  }
  return {gathered};
}

// Calls body(pair, the factor of its even row, that of its odd row) for each pair of tokens.
template <class Body>
[[gnu::always_inline]] inline void for_each_pair(Floats factors, Body body) {
  WordBroadcast broadcast;
#pragma clang loop pipeline(disable) unroll(disable)
  for (uint32_t pair = 0; pair < kPairs; ++pair) {
    const Vector even = broadcast(factors.vector);
    broadcast.next();
    const Vector odd = broadcast(factors.vector);
    broadcast.next();
    body(pair, even, odd);
  }
}

// Each row times its factor, into every `step`-th tile.
[[gnu::noinline, gnu::flatten]] void pack_rows(FloatRows rows, Floats factors, Tile* __restrict tiles,
                                               uint32_t step) {
  for_each_pair(factors, [&](uint32_t pair, Vector even_factor, Vector odd_factor) {
    const Vectors<kParts> even = load_vectors<kParts>(rows[2 * pair]);
    const Vectors<kParts> odd = load_vectors<kParts>(rows[2 * pair + 1]);
    unrolled<kParts>([&](uint32_t part) {
      tiles[part * step].set(pair,
                             scaled_halves(even[part].vector, even_factor, odd[part].vector, odd_factor));
    });
  });
}

// Each shuffle exchanges one bit of a vector's index with bits of a half's place in it.
[[gnu::noinline, gnu::flatten]] void transpose_tile(const Tile& from, Tile& to) {
  std::array<Vector, kPairs> vectors;
  const auto exchange = [&](uint32_t distance, int32_t bytes) {
    unrolled<kPairs / 2>([&](uint32_t n) {
      const uint32_t i = n / distance * 2 * distance + n % distance;
      const Pair both = Q6_W_vshuff_VVR(vectors[i + distance], vectors[i], bytes);
      vectors[i] = Q6_V_lo_W(both);
      vectors[i + distance] = Q6_V_hi_W(both);
    });
  };
  unrolled<kPairs>([&](uint32_t i) { vectors[i] = from.get(i); });
  exchange(1, 2 | 4);
  exchange(1, 2 | 8);
  exchange(2, 16);
  exchange(4, 32);
  exchange(8, 64);
  unrolled<kPairs>([&](uint32_t i) { to.set(i, vectors[i]); });
}

// to = from * decay + the increment in the state's tiles, which then get `to` as halves.
[[gnu::noinline, gnu::flatten]] void update_state(const float* from, Floats decay, Tiles& tiles, float* to) {
  const Vector one = splat_half(1.0F);
#pragma clang loop pipeline(disable) unroll(disable)
  for (uint32_t pair = 0; pair < kSize / 2; ++pair) {
    const auto halves = [&](uint32_t part) {
      return reinterpret_cast<std::byte*>(tiles.state[part]) + pair * kVectorBytes;
    };
    Vectors<2 * kParts> rows = load_vectors<2 * kParts>(from + 2 * pair * kSize);
    std::array<Vector, kParts> rounded;
    unrolled<kParts>([&](uint32_t part) {
      const Qf32Pair increment = qf32_mul_hf(raw::load(halves(part)), one);
      const Qf32Pair sum = {qf32_add(increment.even, qf32_mul(rows[part].vector, decay.vector)),
                            qf32_add(increment.odd, qf32_mul(rows[kParts + part].vector, decay.vector))};
      rows[part] = {to_sf(sum.even)};
      rows[kParts + part] = {to_sf(sum.odd)};
      rounded[part] = to_hf(sum);
    });
    unrolled<kParts>([&](uint32_t part) { raw::store(halves(part), rounded[part]); });
    store_vectors(to + 2 * pair * kSize, rows);
  }
}

bool begin(float* state, std::byte* memory) {
  Tiles& tiles = tiles_at(memory);
  Floats largest = splat(kLeastMagnitude);
#pragma GCC unroll 4
  for (uint32_t row = 0; row < kSize; ++row)
    largest = larger_magnitude(largest, largest_of(state + row * kSize));
  if (any_of(flag_above(largest, kLargestBound))) return false;
  const Floats bound = max_lanes(largest) * splat(1 / kDeltaOutScale);
  tiles.bound.set(bound);
  tiles.bias[0].set(from_bits(splat_int(float_to_half(1 / kUnit))));
  tiles.bias[1].set(splat(0));
  auto* increment = reinterpret_cast<std::byte*>(tiles.state);
  constexpr uint32_t kStateBytes = sizeof(tiles.state);
  for (uint32_t i = 0; i < kStateBytes; i += kVectorBytes) raw::store(increment + i, Q6_V_vzero());
  transpose({rows_of(state), rows_of(tiles.spare_state()), kSize, kSize});
  update_state(tiles.spare_state(), reciprocal(bound) * splat(kValueUnit), tiles, state);
  return true;
}

void end(float* state, std::byte* memory) {
  Tiles& tiles = tiles_at(memory);
  const Vector factor = (tiles.bound.get() * splat(1 / kValueUnit)).vector;
#pragma clang loop pipeline(disable) unroll(disable)
  for (uint32_t i = 0; i < kSize * kSize; i += 16 * kLanes) {
    Vectors<16> vectors = load_vectors<16>(state + i);
    unrolled<16>([&](uint32_t j) { vectors[j] = {to_sf(qf32_mul(vectors[j].vector, factor))}; });
    store_vectors(tiles.spare_state() + i, vectors);
  }
  transpose({rows_of(tiles.spare_state()), rows_of(state), kSize, kSize});
}

bool pack_keys(const DeltaSteps& chunk, std::byte* memory) {
  Tiles& tiles = tiles_at(memory);
  for (uint32_t token = chunk.tokens; token < kLanes; ++token) {
    for (const FloatRows& rows : {chunk.query, chunk.key, chunk.value})
      store_vectors(rows[token], Vectors<kParts>{});
  }
  const Floats gates = gather(chunk.gate, chunk.tokens);
  const Floats raw_betas = gather(chunk.beta, chunk.tokens);
  const Floats query_squares = squares_of_rows(chunk.query);
  const Floats key_squares = squares_of_rows(chunk.key);
  const Floats largest_values = largest_in_rows(chunk.value);

  const Floats least = splat(kLeastMagnitude);
  const Floats query_factors = inverse_sqrt(max(query_squares, least));
  const Floats key_factors = inverse_sqrt(max(key_squares, least));
  const Floats query_lengths =
      max(query_squares, least) * query_factors * norm_factor(chunk.norm, query_squares);
  const Floats key_lengths = max(key_squares, least) * key_factors * norm_factor(chunk.norm, key_squares);
  const Floats value_betas = raw_betas * key_lengths;
  const Floats betas = value_betas * key_lengths;

  const Floats decays = exp(gates);
  Floats products = decays;
  Floats sums = mul_add(abs(value_betas), max(largest_values, least), least);
  unrolled<5>([&](uint32_t step) {
    sums = mul_add(products, delayed(sums, splat(0), 1 << step), sums);
    products = products * delayed(products, splat(1), 1 << step);
  });
  const Floats carried = products * tiles.bound.get();
  const Floats bounds = max(carried + sums, least);

  // A norm makes rows that are too short to measure negligible.
  const Mask is_too_short =
      greater(splat(chunk.norm.scale == 0 ? kLeastMagnitude : -1), min(query_squares, key_squares));
  Floats flags = select(first_lanes(chunk.tokens), select(is_too_short, splat(1), splat(0)), splat(0));
  flags = max(flags, select(greater(splat(0), raw_betas), splat(1), flag_above(abs(betas), 2)));
  flags = max(flags, flag_above(gates, 0));
  flags = max(flags, flag_above(larger_magnitude(abs(query_squares), abs(key_squares)), kLargestSquares));
  flags =
      max(flags,
          flag_above(larger_magnitude(larger_magnitude(abs(carried + sums), largest_values), abs(raw_betas)),
                     kLargestBound));
  if (any_of(flags)) return false;

  const Floats inverse_bounds = reciprocal(bounds);
  tiles.betas.set(betas);
  tiles.decays.set(decays * delayed(bounds, tiles.bound.get(), 1) * inverse_bounds);
  tiles.total_decays.set(carried * inverse_bounds);
  tiles.value_factors.set(value_betas * inverse_bounds * splat(kValueUnit));
  tiles.out_factors.set(bounds * query_lengths * splat(kDeltaOutScale / kValueUnit));
  tiles.bound.set(last_lane(bounds));
  pack_rows(chunk.query, query_factors * splat(kUnit), tiles.queries, 1);
  pack_rows(chunk.key, key_factors * splat(kUnit), tiles.keys, 1);
  for (uint32_t part = 0; part < kParts; ++part)
    transpose_tile(tiles.keys[part], tiles.transposed_keys[part]);
  return true;
}

void multiply(const Tile* activations, const Tile* weights, uint32_t count, Tile& result) {
  unit::clear();
  unit::multiply(activations, weights, count);
  unit::store(&result);
}

void multiply_keys(std::byte* const& memory) {
  Tiles& tiles = tiles_at(memory);
  unit::load_bias(tiles.bias);
  multiply(tiles.keys, tiles.transposed_keys, kParts, tiles.key_products);
  multiply(tiles.queries, tiles.transposed_keys, kParts, tiles.query_products);
  for (uint32_t part = 0; part < kParts; ++part) {
    multiply(tiles.keys, tiles.state[part], kParts, tiles.values[part][1]);
    multiply(tiles.queries, tiles.state[part], kParts, tiles.writes[part][1]);
  }
}

void pack_values(const DeltaSteps& chunk, std::byte* memory) {
  Tiles& tiles = tiles_at(memory);
  pack_rows(chunk.value, tiles.value_factors.get(), tiles.values[0], 2);
}

// The two products differ in order, or the compiler would make one and copy its qfloat.
Vector in_both_halves(Floats value, float scale) {
  return scaled_halves(value.vector, splat(scale).vector, splat(scale).vector, value.vector);
}

// A row of the identity matrix, as a mask.
class UnitRow {
 public:
  Vector operator()(Floats value) const { return Q6_V_vand_VV(mask_, value.vector); }
  void next() { mask_ = Q6_V_vror_VR(mask_, kVectorBytes - 4); }

 private:
  Vector mask_ = Q6_V_vand_QV(first_bytes(4), Q6_V_vsplat_R(-1));
};

// Applies the decays to both squares of products, and returns the last row of D.
[[gnu::noinline, gnu::flatten]] Floats apply_decays(Tiles& tiles) {
  const Floats decays = tiles.decays.get();
  const Vector weights = (tiles.betas.get() * splat(-1 / kUnit)).vector;
  const Vector totals = in_both_halves(tiles.total_decays.get(), kUnit);
  const Vector one = splat_half(1.0F);
  Vector row = Q6_V_vzero();
  WordBroadcast broadcast;
  UnitRow diagonal;
#pragma clang loop pipeline(disable) unroll(disable)
  for (uint32_t pair = 0; pair < kPairs; ++pair) {
    std::array<Vector, 2> rows;
    std::array<Vector, 2> betas;
    std::array<Vector, 2> masks;
    unrolled<2>([&](uint32_t i) {
      masks[i] = diagonal(from_bits(splat_int(i == 0 ? 0xFFFF : ~0xFFFF)));
      rows[i] = row = max_sf(to_sf(qf32_mul(row, broadcast(decays.vector))), diagonal(splat(1)));
      betas[i] = broadcast(weights);
      broadcast.next();
      diagonal.next();
    });
    const Qf32Pair keys = qf32_mul_hf(tiles.key_products.get(pair), one);
    const Qf32Pair queries = qf32_mul_hf(tiles.query_products.get(pair), one);
    tiles.system[2 * pair].set({to_sf(qf32_mul(keys.even, qf32_mul(rows[0], betas[0])))});
    tiles.system[2 * pair + 1].set({to_sf(qf32_mul(keys.odd, qf32_mul(rows[1], betas[1])))});
    tiles.out_weights[0].set(pair, scaled_halves(to_sf(queries.even), rows[0], to_sf(queries.odd), rows[1]));
    tiles.out_weights[1].set(pair, Q6_V_vand_VV(totals, Q6_V_vor_VV(masks[0], masks[1])));
  }
  return {row};
}

// Forward substitution, eight rows at a time. Unlike a series in powers of the system, it stays accurate when
// keys repeat.
[[gnu::noinline, gnu::flatten]] void invert(Tiles& tiles) {
  constexpr uint32_t kRows = 8;
  const Vector recall_factors = (negate(tiles.betas.get()) * tiles.total_decays.get()).vector;
  UnitRow diagonal;
#pragma clang loop pipeline(disable) unroll(disable)
  for (uint32_t first = 0; first < kLanes; first += kRows) {
    std::array<Vector, kRows> system;
    std::array<Qf32, kRows> sums;
    unrolled<kRows>([&](uint32_t i) {
      system[i] = tiles.system[first + i].get().vector;
      sums[i] = qf32_add(diagonal(splat(kUnit)), Q6_V_vzero());
      diagonal.next();
    });
    WordBroadcast broadcast;
#pragma clang loop pipeline(disable) unroll(disable)
    for (uint32_t column = 0; column < first; ++column, broadcast.next()) {
      const Vector known = tiles.inverse[column].get().vector;
      unrolled<kRows>(
          [&](uint32_t i) { sums[i] = qf32_add(sums[i], qf32_mul(broadcast(system[i]), known)); });
    }
    unrolled<kRows>([&](uint32_t column) {
      const Vector known = to_sf(sums[column]);
      tiles.inverse[first + column].set({known});
      unrolled<kRows>([&](uint32_t i) {
        if (i > column) sums[i] = qf32_add(sums[i], qf32_mul(broadcast(system[i]), known));
      });
      broadcast.next();
    });
  }
#pragma clang loop pipeline(disable) unroll_count(4)
  for (uint32_t pair = 0; pair < kPairs; ++pair) {
    const Vector even = tiles.inverse[2 * pair].get().vector;
    const Vector odd = tiles.inverse[2 * pair + 1].get().vector;
    tiles.write_weights[0].set(pair, scaled_halves(even, splat(1).vector, odd, splat(1).vector));
    tiles.write_weights[1].set(pair, scaled_halves(even, recall_factors, odd, recall_factors));
  }
}

void solve(std::byte* memory) {
  Tiles& tiles = tiles_at(memory);
  const Vector factors = in_both_halves(apply_decays(tiles), 1);
  for (Tile& tile : tiles.transposed_keys) {
    std::array<Vector, kPairs> scaled;
    unrolled<kPairs>([&](uint32_t pair) { scaled[pair] = rounded_product(tile.get(pair), factors); });
    unrolled<kPairs>([&](uint32_t pair) { tile.set(pair, scaled[pair]); });
  }
  invert(tiles);
}

void multiply_values(std::byte* const& memory) {
  Tiles& tiles = tiles_at(memory);
  unit::load_bias(tiles.bias);
  for (uint32_t part = 0; part < kParts; ++part)
    multiply(tiles.write_weights, tiles.values[part], 2, tiles.writes[part][0]);
  // No source says that HMX waits for its own stores.
  platform::finish_stores();
  for (uint32_t part = 0; part < kParts; ++part) {
    multiply(tiles.out_weights, tiles.writes[part], 2, tiles.queries[part]);
    for (uint32_t keys = 0; keys < kParts; ++keys)
      multiply(&tiles.transposed_keys[keys], tiles.writes[part], 1, tiles.state[part][keys]);
  }
}

void finish(const DeltaSteps& chunk, std::byte* memory) {
  Tiles& tiles = tiles_at(memory);
  const FloatRows out = chunk.out;
  const Vector one = splat_half(1.0F);
  for_each_pair(tiles.out_factors.get(), [&](uint32_t pair, Vector even_factor, Vector odd_factor) {
    Vectors<kParts> even;
    Vectors<kParts> odd;
    unrolled<kParts>([&](uint32_t part) {
      const Qf32Pair wide = qf32_mul_hf(tiles.queries[part].get(pair), one);
      even[part] = {to_sf(qf32_mul(to_sf(wide.even), even_factor))};
      odd[part] = {to_sf(qf32_mul(to_sf(wide.odd), odd_factor))};
    });
    store_vectors(out[2 * pair], even);
    store_vectors(out[2 * pair + 1], odd);
  });
  update_state(chunk.state, last_lane(tiles.total_decays.get()), tiles, chunk.state);
}

}  // namespace

constinit const DeltaChunkKernels kDeltaChunkKernels = {
    .begin = begin,
    .pack_keys = pack_keys,
    .multiply_keys = multiply_keys,
    .pack_values = pack_values,
    .solve = solve,
    .multiply_values = multiply_values,
    .finish = finish,
    .end = end,
};

}  // namespace hexatile::kernels::hvx::recurrent
