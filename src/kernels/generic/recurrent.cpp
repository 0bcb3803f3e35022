// The delta rule in F32, token by token.
#include "kernels/generic/recurrent.h"

namespace hexatile::kernels::HEXATILE_ISA {
namespace recurrent {
namespace {

// One token's operands, ready for the state's rows and padded with zeros to whole vectors.
template <uint32_t kMaxSize>
struct Token {
  using Row = Vectors<kMaxSize / kLanes>;
  Row key;
  Row decayed_key;
  Row decay;
  Row query;
  Floats beta;

  [[gnu::always_inline]] void prepare(const DeltaSteps& steps, uint32_t token, uint32_t size,
                                      Floats out_scale) {
    const float* gates = steps.gate[token];
    const Floats shared_decay = exp(splat(*gates));
    Floats key_squares = splat(0);
    Floats query_squares = splat(0);
    for (uint32_t i = 0; i * kLanes < size; ++i) {
      key[i] = load_first(steps.key[token] + i * kLanes, lanes_at(i * kLanes, size));
      query[i] = load_first(steps.query[token] + i * kLanes, lanes_at(i * kLanes, size));
      key_squares = mul_add(key[i], key[i], key_squares);
      query_squares = mul_add(query[i], query[i], query_squares);
    }
    const Floats key_factor = norm_factor(steps.norm, sum_lanes(key_squares));
    const Floats query_factor = norm_factor(steps.norm, sum_lanes(query_squares)) * out_scale;
    for (uint32_t i = 0; i * kLanes < size; ++i) {
      decay[i] =
          steps.gate_per_key ? exp(load_first(gates + i * kLanes, lanes_at(i * kLanes, size))) : shared_decay;
      key[i] = key[i] * key_factor;
      decayed_key[i] = key[i] * decay[i];
      query[i] = query[i] * query_factor;
    }
    beta = splat(*steps.beta[token]);
  }
};

using FullToken = Token<kDeltaHeadSize>;

// Applies a token to kLanes rows of the state, and returns their outputs.
[[gnu::noinline, gnu::flatten]] Floats step_block(const FullToken& token, Floats values,
                                                  float* __restrict state) {
  constexpr uint32_t kRowVectors = kDeltaHeadSize / kLanes;
  const FullToken::Row decayed_key = token.decayed_key;
  const Floats recalled = sum_rows([&](uint32_t row) {
    return sum_of_products(load_vectors<kRowVectors>(state + row * kDeltaHeadSize), decayed_key);
  });
  const Floats changes = (values - recalled) * token.beta;
  const FullToken::Row decay = token.decay;
  const FullToken::Row key = token.key;
  const FullToken::Row query = token.query;
  WordBroadcast broadcast;
  return sum_rows<4>([&](uint32_t row) {
    const Floats change = broadcast(changes);
    broadcast.next();
    FullToken::Row updated = load_vectors<kRowVectors>(state + row * kDeltaHeadSize);
    unrolled<kRowVectors>(
        [&](uint32_t i) { updated[i] = sum_of_products<2>({updated[i], key[i]}, {decay[i], change}); });
    store_vectors(state + row * kDeltaHeadSize, updated);
    return sum_of_products(updated, query);
  });
}

// A block of rows takes several tokens in turn, so that on a CPU it stays in the first cache.
void step_full_heads(const DeltaSteps& steps) {
  std::array<FullToken, 8> tokens;
  for (uint32_t first = 0; first < steps.tokens; first += tokens.size()) {
    const uint32_t count = steps.tokens - first < tokens.size() ? steps.tokens - first : tokens.size();
    for (uint32_t i = 0; i < count; ++i)
      tokens[i].prepare(steps, first + i, kDeltaHeadSize, splat(kDeltaOutScale));
    for (uint32_t row = 0; row < steps.values; row += kLanes) {
      for (uint32_t i = 0; i < count; ++i) {
        store_aligned(steps.out[first + i] + row,
                      step_block(tokens[i], load_aligned(steps.value[first + i] + row),
                                 steps.state + row * kDeltaHeadSize));
      }
    }
  }
}

void step_any_heads(const DeltaSteps& steps) {
  const uint32_t size = steps.size;
  Token<wire::DeltaNet::kMaxSize> token;
  // Lane r of the result is the sum of product(row, vector, its lanes) over row `first` + r.
  const auto sum_over_rows = [&](uint32_t first, auto product) {
    return sum_rows<1>([&](uint32_t r) {
      Floats sum = splat(0);
      float* row = steps.state + (first + r) * size;
#pragma GCC unroll 1
      for (uint32_t i = 0; i * kLanes < (first + r < steps.values ? size : 0); ++i)
        sum = sum + product(row + i * kLanes, r, i, lanes_at(i * kLanes, size));
      return sum;
    });
  };
  for (uint32_t t = 0; t < steps.tokens; ++t) {
    token.prepare(steps, t, size, inverse_sqrt(splat(static_cast<float>(size))));
    for (uint32_t first = 0; first < steps.values; first += kLanes) {
      const uint32_t rows = lanes_at(first, steps.values);
      const Floats recalled =
          sum_over_rows(first, [&](const float* at, uint32_t, uint32_t i, uint32_t lanes) {
            return load_first(at, lanes) * token.decayed_key[i];
          });
      std::array<float, kLanes> changes;
      store(changes.data(), (load_first(steps.value[t] + first, rows) - recalled) * token.beta);
      const Floats out = sum_over_rows(first, [&](float* at, uint32_t r, uint32_t i, uint32_t lanes) {
        const Floats updated =
            mul_add(token.key[i], splat(changes[r]), load_first(at, lanes) * token.decay[i]);
        store_first(at, updated, lanes);
        return updated * token.query[i];
      });
      store_first(steps.out[t] + first, out, rows);
    }
  }
}

}  // namespace

void delta_steps(const DeltaSteps& steps) {
  (steps.size == kDeltaHeadSize ? step_full_heads : step_any_heads)(steps);
}

}  // namespace recurrent

extern const RecurrentKernels kRecurrentKernels = {
    .delta_steps = recurrent::delta_steps,
    .linear_steps = recurrent::linear_steps,
    .conv_steps = recurrent::conv_steps,
    .transpose = recurrent::transpose,
    .copy_rows = recurrent::copy_rows,
#ifdef HEXATILE_ISA_HVX
    .delta_chunks = &recurrent::kDeltaChunkKernels,
#endif
};

}  // namespace hexatile::kernels::HEXATILE_ISA
