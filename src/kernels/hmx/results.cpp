// From F32 sums to the rows of a matmul's output.
#include <algorithm>

#include "kernels/hmx/glu.h"
#include "kernels/hmx/kernels.h"
#include "kernels/hvx/simd.h"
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

void fill(const float* bias, uint32_t rows, uint32_t tokens, float* sums) {
  const Panel values = load_panel<false>(reinterpret_cast<const std::byte*>(bias), rows);
  for (uint32_t token = 0; token < tokens; ++token, sums += kPanelRows) {
    raw::store(sums, values[0].vector);
    raw::store(sums + kLanes, values[1].vector);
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
    Panel& panel = values[i] = {Floats{raw::load(results.sums + token * kPanelRows)},
                                Floats{raw::load(results.sums + token * kPanelRows + kLanes)}};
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
      // HVX's NaN has all its bits set, and must not round up to zero.
      const auto rounded = [](Floats value) {
        const Ints bits = bits_of(value);
        return select(greater(bits & splat_int(INT32_MAX), splat_int(0x7F7F0000)), bits,
                      bits + splat_int(0x8000))
            .vector;
      };
      put(0, Q6_Vh_vpacko_VwVw(rounded(values[i][1]), rounded(values[i][0])), 2 * columns);
    } else {
      put(0, values[i][0].vector, 4 * columns);
      if (kWhole || columns > kLanes) put(kVectorBytes, values[i][1].vector, 4 * (columns - kLanes));
    }
  }
}

template <Mode kMode>
[[gnu::flatten, gnu::noinline]] void store_as(Results results) {
  for (uint32_t left = results.columns;; left -= kPanelRows) {
    uint32_t token = 0;
    if (left >= kPanelRows) {
#pragma clang loop unroll(disable) pipeline(disable)
      for (; token + 2 <= results.tokens; token += 2)
        store_tokens<kMode, true, 2>(results, token, kPanelRows);
    }
#pragma clang loop unroll(disable) pipeline(disable)
    for (; token < results.tokens; ++token)
      store_tokens<kMode, false, 1>(results, token, std::min(left, kPanelRows));
    if (left <= kPanelRows) return;
    results.sums += results.panel_stride;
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
#if defined(__HVX_ARCH__) && __HVX_ARCH__ < 73  // see device::kFirstIntegerHmxVersion
constexpr const HmxProductKernels* kIntegerIfAny = nullptr;
#else
constexpr const HmxProductKernels* kIntegerIfAny = &kIntegerKernels;
#endif
extern constinit const HmxKernels kHmxKernels = {&kFp16Kernels, kIntegerIfAny, fill, sigmoid_glu,
                                                 store_results};

}  // namespace hexatile::kernels::hvx
