#pragma once

#include <arm_neon.h>

#include <algorithm>
#include <bit>

#include "kernels/cpu/traverse.h"
#include "kernels/matmul.h"
#include "kernels/unrolled.h"
#include "tiles/formats/floats.h"

// F16 weights times tokens in FP16 arithmetic, which doubles Arm's rate and needs no conversion. A lane adds
// up a run of kRunWords products, and runs are added in FP32. The number of inputs must be even.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr uint32_t kRunWords = 64;

// A prepared token is this, and then its inputs as halves.
struct alignas(16) HalfToken {
  float scale;  // a power of two that puts the largest input between 8 and 16

  const float16_t* values() const { return reinterpret_cast<const float16_t*>(this + 1); }
};

static void round_to_halves(const float* values, uint32_t inputs, std::byte* prepared) {
  int32_t largest = std::bit_cast<int32_t>(0x1p-100F);
  for (uint32_t i = 0; i < inputs; ++i)
    largest = std::max(largest, std::bit_cast<int32_t>(values[i]) & 0x7F800000);
  const float scale = std::bit_cast<float>(largest) / 8;
  const float inverse = 1 / scale;
  tiles::write(prepared, scale);
  auto* halves = reinterpret_cast<float16_t*>(prepared + sizeof(HalfToken));
  for (uint32_t i = 0; i < inputs; ++i) halves[i] = static_cast<float16_t>(values[i] * inverse);
}

// Some words of half a panel's rows, which is one tile's.
struct HalfRun {
  const std::byte* planes;
  uint32_t first_input;
  uint32_t words;
};

// For a run that overflowed, which takes weights of more than 32.
[[gnu::noinline]] inline void add_run_in_floats(HalfRun run, const HalfToken& token, float* sums) {
  HEXATILE_ROLLED for (size_t row = 0; row < tiles::kTileRows; ++row) {
    float sum = 0;
    HEXATILE_ROLLED for (size_t i = 0; i < size_t{2} * run.words; ++i) {
      const float weight =
          tiles::read<float16_t>(run.planes + i / 2 * tiles::kWordPlaneBytes + 4 * row + i % 2 * 2);
      sum += weight * token.values()[run.first_input + i];
    }
    sums[row] += sum * token.scale;
  }
}

template <Shape S>
[[gnu::noinline]] void add_run(HalfRun run, const std::byte* prepared, size_t stride, float* sums) {
  const auto token_at = [&](size_t token) -> const HalfToken& {
    return *reinterpret_cast<const HalfToken*>(prepared + token * stride);
  };
  float16x8_t totals[S.tokens][S.vectors] = {};  // a row's even and odd inputs lie side by side
  const std::byte* plane = run.planes;
  HEXATILE_ROLLED for (size_t word = 0; word < run.words; ++word, plane += tiles::kWordPlaneBytes) {
    if (S.tokens == 1) StreamPrefetcher<S.vectors * sizeof(Codes)>(plane).prefetch(0, 1);
    float16x8_t pairs[S.tokens];
    unrolled<S.tokens>([&](uint32_t token) {
      const auto* from =
          reinterpret_cast<const std::byte*>(token_at(token).values() + run.first_input + 2 * word);
      pairs[token] = vreinterpretq_f16_u32(vdupq_n_u32(tiles::read<uint32_t>(from)));
    });
    unrolled<S.vectors>([&](uint32_t vector) {
      const auto weights = tiles::read<float16x8_t>(plane + vector * sizeof(Codes));
      unrolled<S.tokens>([&](uint32_t token) {
        totals[token][vector] = vfmaq_f16(totals[token][vector], weights, pairs[token]);
        pin(totals[token][vector]);
      });
    });
  }
  uint32_t overflowed = 0;
  unrolled<S.tokens>([&](uint32_t token) {
    float16x8_t rows[S.vectors / 2];
    float16x8_t check{};  // not finite if any of them is not
    unrolled<S.vectors / 2>([&](uint32_t i) {
      rows[i] = vpaddq_f16(totals[token][2 * i], totals[token][2 * i + 1]);
      check = i == 0 ? rows[i] : vaddq_f16(check, rows[i]);
    });
    if (vmaxvq_u16(vreinterpretq_u16_f16(vabsq_f16(check))) >= 0x7C00) {
      overflowed |= 1U << token;
      return;
    }
    const Floats scale = splat(token_at(token).scale);
    unrolled<S.vectors / 2>([&](uint32_t i) {
      float* sum = sums + token * tiles::kPanelRows + 2 * i * kLanes;
      store(sum, mul_add(vcvt_f32_f16(vget_low_f16(rows[i])), scale, load(sum)));
      store(sum + kLanes, mul_add(vcvt_high_f32_f16(rows[i]), scale, load(sum + kLanes)));
    });
  });
  for (; overflowed != 0; overflowed &= overflowed - 1) {
    const size_t token = std::countr_zero(overflowed);
    add_run_in_floats(run, token_at(token), sums + token * tiles::kPanelRows);
  }
}

inline void multiply_halves(const PanelProduct& product) {
  constexpr Shape kShape = {.vectors = tiles::kTileRows / kLanes, .tokens = 3};
  constexpr uint32_t kRunBytes = kRunWords * tiles::kWordPlaneBytes;
  for (uint32_t word = 0; word < product.inputs / 2; word += kRunWords) {
    const std::byte* planes = product.panel + size_t{word} * tiles::kWordPlaneBytes;
    SlicePrefetcher prefetcher(planes + kRunBytes, kRunBytes,
                               2 * std::max(product.tokens / kShape.tokens, 1U));
    for_token_groups<kShape>(product.tokens, [&]<Shape S>(size_t token) {
      for (size_t row = 0; row < tiles::kPanelRows; row += tiles::kTileRows) {
        if (S.tokens > 1) prefetcher.advance();
        add_run<S>({planes + 4 * row, product.first_input + 2 * word,
                    std::min(kRunWords, product.inputs / 2 - word)},
                   product.prepared + token * product.prepared_stride, product.prepared_stride,
                   product.sums + token * tiles::kPanelRows + row);
      }
    });
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA
