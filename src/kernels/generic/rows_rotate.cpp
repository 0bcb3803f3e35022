#include <array>
#include <bit>

#include "kernels/generic/rows_internal.h"

#ifdef HEXATILE_ISA_HVX
#include "kernels/hvx/hadamard.h"
#endif

namespace hexatile::kernels::HEXATILE_ISA::rows {
namespace {

// sin of a phase in 2^-32 of a turn. Folding it to a quarter turn in integers loses nothing.
Floats sine(Ints phase) {
  const Ints half_turn = splat_int(INT32_MIN);
  const Mask outside = greater(splat_int(0), phase ^ shift_left(phase, 1));
  const Ints folded = bits_of(select(outside, from_bits(half_turn - phase), from_bits(phase)));
  const Floats x = HEXATILE_ISA::to_floats(folded) * splat(6.28318531F * 0x1p-32F);
  return x * polynomial(x * x, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880, -1.0F / 39916800);
}

// For the butterfly at each distance within a vector: the sign bit, in the lanes that are negated.
constexpr auto kButterflySigns = [] {
  std::array<std::array<float, kLanes>, std::countr_zero(kLanes)> signs{};
  for (uint32_t stage = 0; stage < signs.size(); ++stage) {
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      signs[stage][lane] = ((lane >> stage) & 1) != 0 ? -0.0F : 0.0F;
  }
  return signs;
}();

}  // namespace

void cosine_sine(const uint32_t* phases, uint32_t count, float magnitude, float* cosines, float* sines) {
  for_each_vector(count, [&](uint32_t first, uint32_t lanes) {
    std::array<float, kLanes> bits{};
    __builtin_memcpy(bits.data(), phases + first, lanes * sizeof(float));
    const Ints phase = bits_of(load(bits.data()));
    store_first(cosines + first, sine(phase + splat_int(1 << 30)) * splat(magnitude), lanes);
    store_first(sines + first, sine(phase) * splat(magnitude), lanes);
  });
}

void rotate_neighbours(const float* x, const float* cosines, const float* sines, uint32_t count, float* out) {
  const auto rotate = [](Floats value, Floats c, Floats s) {
    return mul_add(swap_lanes(value, 1), s, value * c);
  };
  map(count, out, rotate, x, cosines, sines);
}

void rotate_halves(const float* x, const float* cosines, const float* sines, uint32_t pairs, float* out) {
  for_each_vector(pairs, [&](uint32_t first, uint32_t lanes) {
    const Floats a = load_first(x + first, lanes);
    const Floats b = load_first(x + pairs + first, lanes);
    const Floats c = load_first(cosines + first, lanes);
    const Floats s = load_first(sines + first, lanes);
    store_first(out + first, a * c - b * s, lanes);
    store_first(out + pairs + first, mul_add(a, s, b * c), lanes);
  });
}

void hadamard(const float* x, uint32_t count, float* out) {
  const Floats scale = splat((std::countr_zero(count) % 2 == 0 ? 1.0F : 0.707106781F) *
                             std::bit_cast<float>((127U - std::countr_zero(count) / 2) << 23));
  const auto within_vector = [&](Floats value) {
#pragma GCC unroll 5
    for (uint32_t stage = 0; stage < kButterflySigns.size(); ++stage) {
      if ((1U << stage) >= count) break;
      const Ints signs = bits_of(load(kButterflySigns[stage].data()));
      value = swap_lanes(value, 1U << stage) + from_bits(bits_of(value) ^ signs);
    }
    return value * scale;
  };
  uint32_t done = kLanes;
#ifdef HEXATILE_ISA_HVX
  if (count >= kHadamardBlock) {
    done = kHadamardBlock;
    for (uint32_t first = 0; first < count; first += done) hadamard_block(x + first, scale, out + first);
  }
#endif
  if (done == kLanes) map(count, out, within_vector, x);
  for (uint32_t distance = done; distance < count; distance *= 2) {
    for (uint32_t first = 0; first < count; first += kLanes) {
      if ((first & distance) != 0) continue;
      const Floats a = load(out + first);
      const Floats b = load(out + first + distance);
      store(out + first, a + b);
      store(out + first + distance, a - b);
    }
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA::rows
