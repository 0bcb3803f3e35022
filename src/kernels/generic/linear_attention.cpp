// wire::LinearAttention, token by token. The lanes hold values, so no sum crosses them.
#include "kernels/generic/recurrent.h"

namespace hexatile::kernels::HEXATILE_ISA::recurrent {
namespace {

enum class Variant : uint8_t { kPlain, kBonus, kRecall, kRates };

constexpr uint32_t kStride = LinearSteps::kValues;
static_assert(kStride % (2 * kLanes) == 0);

// One token, for two vectors of values.
template <Variant kVariant>
class TokenStep {
 public:
  [[gnu::always_inline]] TokenStep(const LinearSteps& steps, uint32_t token, uint32_t column)
      : steps_(steps),
        token_(token),
        column_(column),
        state_(steps.state + column),
        query_(steps.query[token]),
        key_(steps.key[token]),
        decay_(steps.decay[token]),
        decay_step_(steps.decay_per_key ? 1 : 0),
        value_(load_pair(steps.value[token])) {
    if constexpr (kVariant == Variant::kRates) extra_ = load_pair(decay_);
    if constexpr (kVariant == Variant::kRecall) {
      const float* recall = steps.recall[token];
#pragma GCC unroll 2
      for (uint32_t key = 0; key < steps.keys; ++key) {
        const Vectors<2> row = load_vectors<2>(state_ + key * kStride);
        unrolled<2>([&](uint32_t i) { extra_[i] = mul_add(row[i], splat(recall[key]), extra_[i]); });
      }
    }
  }

  // All rows are loaded before any is stored, so that their work interleaves.
  template <uint32_t kKeys>
  [[gnu::always_inline]] void advance(uint32_t first) {
    std::array<Vectors<kKeys>, 2> old;
    std::array<Vectors<kKeys>, 2> updated;
    Vectors<kKeys> queries;
    unrolled<kKeys>([&](uint32_t k) {
      queries[k] = splat(query_[first + k]);
      unrolled<2>([&](uint32_t i) {
        old[i][k] = load_aligned(state_ + (first + k) * kStride + i * kLanes);
        updated[i][k] = update(old[i][k], first + k, i);
        if constexpr (kVariant == Variant::kBonus)
          old[i][k] = mul_add(value_[i], splat(key_[first + k] * steps_.bonus[first + k]), old[i][k]);
      });
    });
    unrolled<2>([&](uint32_t i) {
      out_[i] = out_[i] + sum_of_products(kVariant == Variant::kBonus ? old[i] : updated[i], queries);
      unrolled<kKeys>(
          [&](uint32_t k) { store_aligned(state_ + (first + k) * kStride + i * kLanes, updated[i][k]); });
    });
  }

  [[gnu::always_inline]] void store_out() const {
    unrolled<2>([&](uint32_t i) {
      const uint32_t first = column_ + i * kLanes;
      if (first < steps_.values)
        store_first(steps_.out[token_] + first, out_[i] * splat(steps_.scale),
                    lanes_at(first, steps_.values));
    });
  }

 private:
  [[gnu::always_inline]] Vectors<2> load_pair(const float* row) const {
    Vectors<2> pair;
    unrolled<2>([&](uint32_t i) {
      const uint32_t first = column_ + i * kLanes;
      pair[i] = first < steps_.values ? load_first(row + first, lanes_at(first, steps_.values)) : splat(0);
    });
    return pair;
  }

  [[gnu::always_inline]] Floats update(Floats old, uint32_t key, uint32_t i) const {
    const Floats decay =
        kVariant == Variant::kRates
            ? exp(extra_[i] * load_aligned(steps_.rates + key * kStride + column_ + i * kLanes))
            : splat(decay_[key * decay_step_]);
    if constexpr (kVariant == Variant::kRecall) {
      return sum_of_products<3>({old, value_[i], extra_[i]},
                                {decay, splat(key_[key]), splat(steps_.feedback[token_][key])});
    }
    return sum_of_products<2>({old, value_[i]}, {decay, splat(key_[key])});
  }

  const LinearSteps& steps_;
  const uint32_t token_;
  const uint32_t column_;
  float* const state_;
  const float* const query_;
  const float* const key_;
  const float* const decay_;
  const uint32_t decay_step_;
  const Vectors<2> value_;
  Vectors<2> extra_ = {splat(0), splat(0)};  // the decay of each value, or what the state recalls for it
  Vectors<2> out_ = {splat(0), splat(0)};
};

// `steps` is a copy, which the stores to the state cannot change.
template <Variant kVariant, uint32_t kKeysAtOnce>
[[gnu::noinline, gnu::flatten]] void run_steps(const LinearSteps steps) {
  for (uint32_t column = 0; column < steps.values; column += 2 * kLanes) {
    for (uint32_t token = 0; token < steps.tokens; ++token) {
      TokenStep<kVariant> step(steps, token, column);
      uint32_t key = 0;
#pragma GCC unroll 1
      for (; key + kKeysAtOnce <= steps.keys; key += kKeysAtOnce) step.template advance<kKeysAtOnce>(key);
#pragma GCC unroll 1
      for (; kKeysAtOnce > 1 && key < steps.keys; ++key) step.template advance<1>(key);
      step.store_out();
    }
  }
}

}  // namespace

void linear_steps(const LinearSteps& steps) {
  if (steps.rates != nullptr) return run_steps<Variant::kRates, 1>(steps);
  if (steps.bonus != nullptr) return run_steps<Variant::kBonus, 2>(steps);
  if (steps.recall.data != nullptr) return run_steps<Variant::kRecall, 2>(steps);
  run_steps<Variant::kPlain, 4>(steps);
}

}  // namespace hexatile::kernels::HEXATILE_ISA::recurrent
