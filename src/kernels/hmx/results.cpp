// From F32 sums to the rows of a matmul's output.
#include <algorithm>

#include "kernels/hmx/glu.h"
#include "kernels/hmx/kernels.h"
#include "kernels/hvx/simd.h"
#include "kernels/unrolled.h"
#include "tiles/tiles.h"

namespace hexatile::kernels::hvx {
namespace {

using tiles::kPanelRows;
using Panel = std::array<Floats, 2>;

template <bool kWhole>
Panel load_panel(const std::byte* from, uint32_t columns) {
  const auto* values = reinterpret_cast<const float*>(from);
  if (kWhole) return {load(values), load(values + kLanes)};
  return {load_first(values, std::min(columns, kLanes)),
          columns > kLanes ? load_first(values + kLanes, columns - kLanes) : splat(0)};
}

void fill(const float* bias, uint32_t rows, uint32_t tokens, Sums sums) {
  const Panel values = load_panel<false>(reinterpret_cast<const std::byte*>(bias), rows);
  for (uint32_t token = 0; token < tokens; ++token) {
    store_aligned(sums[token], values[0]);
    store_aligned(sums[token] + kLanes, values[1]);
  }
}

enum class Mode : uint8_t { kFloats, kBfloats, kAdded, kWeighted };

// Takes kTokens tokens at once, whose rows differ, so that their loads come before their stores.
template <Mode kMode, bool kWhole, uint32_t kTokens>
[[gnu::always_inline]] inline void store_tokens(const Results& results, uint32_t first, uint32_t columns) {
  std::array<Panel, kTokens> values;
  std::array<std::byte*, kTokens> rows;
#pragma unroll
  for (uint32_t i = 0; i < kTokens; ++i) {
    const uint32_t token = first + i;
    rows[i] = results.out +
              (results.indices != nullptr ? results.indices[token].output_row : token) * results.out_stride;
    Panel& panel =
        values[i] = {load_aligned(results.sums[token]), load_aligned(results.sums[token] + kLanes)};
    if constexpr (kMode == Mode::kAdded) {
      const Panel addend = load_panel<kWhole>(results.addend + token * results.addend_stride, columns);
      panel = {panel[0] + addend[0], panel[1] + addend[1]};
    } else if constexpr (kMode == Mode::kWeighted) {
      const Panel total = load_panel<kWhole>(rows[i], columns);
      const Floats weight = splat(results.indices[token].weight);
      panel = {mul_add(panel[0], weight, total[0]), mul_add(panel[1], weight, total[1])};
    }
  }
#pragma unroll
  for (uint32_t i = 0; i < kTokens; ++i) {
    const auto put = [&](uint32_t offset, Vector value, uint32_t bytes) {
      kWhole ? store_unaligned(rows[i] + offset, value)
             : raw::store_bytes(rows[i] + offset, value, std::min(bytes, kVectorBytes));
    };
    if constexpr (kMode == Mode::kBfloats) {
      put(0, to_bfloats(values[i][0], values[i][1]), 2 * columns);
    } else {
      put(0, values[i][0].vector, 4 * columns);
      if (kWhole || columns > kLanes) put(kVectorBytes, values[i][1].vector, 4 * (columns - kLanes));
    }
  }
}

// The usual case: a whole panel of aligned rows, in order. Returns how many tokens it stored.
template <Mode kMode>
[[gnu::always_inline]] inline uint32_t store_aligned_tokens(const Results& results) {
  constexpr uint32_t kTokens = 4;
  const auto address = [](const std::byte* pointer) {
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(pointer));
  };
  if (kMode == Mode::kWeighted || results.indices != nullptr ||
      (address(results.out) | results.out_stride | address(results.addend) | results.addend_stride) %
              kVectorBytes !=
          0)
    return 0;
  Sums sums = results.sums;
  const std::byte* addend = results.addend;
  std::byte* out = results.out;
#pragma clang loop unroll(disable) pipeline(disable)
  for (uint32_t step = 0; step < results.tokens / kTokens; ++step, sums.first = sums[kTokens]) {
    std::array<Floats, 2 * kTokens> values;
    unrolled<2 * kTokens>([&](uint32_t i) {
      values[i] = load_aligned(sums[i / 2] + i % 2 * kLanes);
      if (kMode != Mode::kAdded) return;
      values[i] += Floats{raw::load(addend + i % 2 * kVectorBytes)};
      addend += i % 2 * results.addend_stride;
    });
    unrolled<kTokens>([&](uint32_t i) {
      raw::store(
          out, kMode == Mode::kBfloats ? to_bfloats(values[2 * i], values[2 * i + 1]) : values[2 * i].vector);
      if (kMode != Mode::kBfloats) raw::store(out + kVectorBytes, values[2 * i + 1].vector);
      out += results.out_stride;
    });
  }
  return round_down(results.tokens, kTokens);
}

template <Mode kMode>
[[gnu::flatten, gnu::noinline]] void store_as(Results results) {
  for (uint32_t left = results.columns;; left -= kPanelRows) {
    uint32_t token = 0;
    if (left >= kPanelRows) {
      token = store_aligned_tokens<kMode>(results);
#pragma clang loop unroll(disable) pipeline(disable)
      for (; token + 2 <= results.tokens; token += 2)
        store_tokens<kMode, true, 2>(results, token, kPanelRows);
    }
#pragma clang loop unroll(disable) pipeline(disable)
    for (; token < results.tokens; ++token)
      store_tokens<kMode, false, 1>(results, token, std::min(left, kPanelRows));
    if (left <= kPanelRows) return;
    results.sums.first += kPanelRows;
    results.out += kPanelRows * (kMode == Mode::kBfloats ? 2 : 4);
    if (kMode == Mode::kAdded) results.addend += kPanelRows * sizeof(float);
  }
}

void store_results(const Results& results) {
  if (results.is_weighted) return store_as<Mode::kWeighted>(results);
  if (results.addend != nullptr) return store_as<Mode::kAdded>(results);
  results.type == Type::kF32 ? store_as<Mode::kFloats>(results) : store_as<Mode::kBfloats>(results);
}

}  // namespace

extern const HmxProductKernels kFp16Kernels, kIntegerKernels;
extern const TokenStatisticsKernels kTokenStatisticsKernels;
#if defined(__HVX_ARCH__) && __HVX_ARCH__ < 73  // see device::kFirstIntegerHmxVersion
constexpr const HmxProductKernels* kIntegerIfAny = nullptr;
constexpr const TokenStatisticsKernels* kStatisticsIfAny = nullptr;
#else
constexpr const HmxProductKernels* kIntegerIfAny = &kIntegerKernels;
constexpr const TokenStatisticsKernels* kStatisticsIfAny = &kTokenStatisticsKernels;
#endif
extern constinit const HmxKernels kHmxKernels = {&kFp16Kernels, kIntegerIfAny, kStatisticsIfAny,
                                                 fill,          sigmoid_glu,   store_results};

}  // namespace hexatile::kernels::hvx
