#include <array>
#include <bit>

#include "kernels/generic/rows_internal.h"

#ifdef HEXATILE_ISA_HVX
#include "kernels/hvx/hadamard.h"
#endif

namespace hexatile::kernels::HEXATILE_ISA::rows {
namespace {

// Calls body(first row, how many) for kAtOnce rows at a time, and then for each that is left. The number is a
// std::integral_constant.
template <uint32_t kAtOnce, class Body>
[[gnu::always_inline]] inline void for_rows(uint32_t rows, Body body) {
  uint32_t row = 0;
#pragma GCC unroll 1
  for (; row + kAtOnce <= rows; row += kAtOnce) [[clang::always_inline]]
    body(row, std::integral_constant<uint32_t, kAtOnce>{});
#pragma GCC unroll 1
  for (; kAtOnce > 1 && row < rows; ++row) [[clang::always_inline]]
    body(row, std::integral_constant<uint32_t, 1>{});
}

// For rotate_halves(): `lanes` pairs of each row, from pair `first` on.
template <bool kAligned>
[[gnu::always_inline]] inline void rotate_columns(RowBatch batch, Angles angles, uint32_t first,
                                                  uint32_t lanes) {
  const uint32_t pairs = batch.size / 2;
  const auto get = [&](const float* from) { return kAligned ? load_aligned(from) : load_first(from, lanes); };
  const auto put = [&](float* to, Floats value) {
    kAligned ? store_aligned(to, value) : store_first(to, value, lanes);
  };
  std::array from = {batch.x + first, batch.x + pairs + first, angles.cosines + first, angles.sines + first};
  std::array to = {batch.out + first, batch.out + pairs + first};
  for_rows<kAligned ? 4 : 2>(batch.rows, [&](uint32_t, auto count) {
    std::array<Floats, 2 * count> results;
    unrolled<count>([&](uint32_t i) {
      const std::array values = {get(from[0]), get(from[1])};
      const Floats cosine = get(from[2]);
      const Floats sine = get(from[3]);
      results[2 * i] = sum_of_products<2>(values, {cosine, negate(sine)});
      results[2 * i + 1] = sum_of_products<2>(values, {sine, cosine});
      unrolled<4>([&](uint32_t k) { from[k] += k < 2 ? batch.x_stride : angles.stride; });
    });
    unrolled<2 * count>([&](uint32_t i) {
      put(to[i % 2], results[i]);
      to[i % 2] += batch.out_stride;
    });
  });
}

#ifdef HEXATILE_ISA_HVX
template <uint32_t kVectors>
[[gnu::noinline]] void hadamard_in_registers(RowBatch batch, Floats scale) {
  for_rows<8 / kVectors>(batch.rows, [&](uint32_t row, auto count) {
    hadamard_rows<kVectors, count>(batch.x + row * batch.x_stride, batch.x_stride, scale,
                                   batch.out + row * batch.out_stride, batch.out_stride);
  });
}
#endif

void hadamard_across_vectors(float* row, uint32_t size, uint32_t distance) {
  for (; distance < size; distance *= 2) {
    for (uint32_t start = 0; start < size; start += 2 * distance) {
      for (float* low = row + start; low != row + start + distance; low += kLanes) {
        const Floats a = load(low);
        const Floats b = load(low + distance);
        store(low, a + b);
        store(low + distance, a - b);
      }
    }
  }
}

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

void rotate_neighbours(const RowBatch& rows, const Angles& given) {
  for_each_vector(rows.size, [batch = rows, angles = given](uint32_t first, uint32_t lanes) {
    for_rows<4>(batch.rows, [&](uint32_t row, auto count) {
      std::array<Floats, count> results;
      unrolled<count>([&](uint32_t i) {
        const Floats value = load_first(batch.x + (row + i) * batch.x_stride + first, lanes);
        const uint32_t at = (row + i) * angles.stride + first;
        results[i] = sum_of_products<2>(
            {value, swap_lanes(value, 1)},
            {load_first(angles.cosines + at, lanes), load_first(angles.sines + at, lanes)});
      });
      unrolled<count>([&](uint32_t i) {
        store_first(batch.out + (row + i) * batch.out_stride + first, results[i], lanes);
      });
    });
  });
}

void rotate_halves(const RowBatch& rows, const Angles& angles) {
  const uint32_t pairs = rows.size / 2;
  if (is_aligned(rows.x, rows.x_stride | pairs) && is_aligned(rows.out, rows.out_stride) &&
      is_aligned(angles.cosines, angles.stride) && is_aligned(angles.sines)) {
#pragma GCC unroll 1
    for (uint32_t first = 0; first < pairs; first += kLanes)
      rotate_columns<true>(rows, angles, first, kLanes);
    return;
  }
  for_each_vector(pairs,
                  [&](uint32_t first, uint32_t lanes) { rotate_columns<false>(rows, angles, first, lanes); });
}

void hadamard(const RowBatch& rows) {
  const RowBatch batch = rows;
  const uint32_t size = batch.size;
  const Floats scale = splat((std::countr_zero(size) % 2 == 0 ? 1.0F : 0.707106781F) *
                             std::bit_cast<float>((127U - std::countr_zero(size) / 2) << 23));
  const auto within_vector = [&](Floats value) {
#pragma GCC unroll 5
    for (uint32_t stage = 0; stage < kLaneBits.size(); ++stage) {
      if ((1U << stage) >= size) break;
      const Ints signs = bits_of(load(kLaneBits[stage].data()));
      value = swap_lanes(value, 1U << stage) + from_bits(bits_of(value) ^ signs);
    }
    return value * scale;
  };
#ifdef HEXATILE_ISA_HVX
  if (size == 2 * kLanes) return hadamard_in_registers<2>(batch, scale);
  if (size == 4 * kLanes) return hadamard_in_registers<4>(batch, scale);
  if (constexpr uint32_t kPart = 8 * kLanes; size >= kPart) {
    for (uint32_t first = 0; first < size; first += kPart)
      hadamard_in_registers<8>(
          {batch.x + first, batch.out + first, kPart, batch.rows, batch.x_stride, batch.out_stride}, scale);
    for (uint32_t row = 0; row < batch.rows && size > kPart; ++row)
      hadamard_across_vectors(batch.out + row * batch.out_stride, size, kPart);
    return;
  }
#endif
  for (uint32_t row = 0; row < batch.rows; ++row) {
    float* out = batch.out + row * batch.out_stride;
    map<1>(size, out, within_vector, batch.x + row * batch.x_stride);
    hadamard_across_vectors(out, size, kLanes);
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA::rows
