#pragma once

#include <array>
#include <cstdint>

// One operation on given bytes. The same probes run on the host and in the emulator.
namespace hexatile::testing {

using Words = std::array<uint32_t, 32>;

enum class Simd : uint32_t {
  kAdd,
  kSubtract,
  kMultiply,
  kMulAdd,
  kReciprocal,
  kMax,
  kMin,
  kSelectGreater,
  kIntegers,
  kToFloats,
  kTruncate,
  kFirstLanes,
  kSwapLanes,
  kSumLanes,
  kMaxLanes,
  kFirstLane,
  // These move `scalar` elements, from element `from` of the operands to element `to` of the result.
  kLoadFirst,
  kStoreFirst,
  kLoadHalves,
  kStoreHalves,
  kLoadBytes,
  kStoreBytes,
};

struct alignas(128) Request {
  std::array<Words, 4> operands{};
  Simd operation{};
  int32_t scalar = 0;
  uint32_t from = 0;
  uint32_t to = 0;
};

inline constexpr uint32_t kUntouched = 0xA5A5A5A5;
struct alignas(128) Response {
  std::array<uint32_t, 64> words;
};

}  // namespace hexatile::testing

#define HEXATILE_SIMD_PROBE(isa)                                                 \
  namespace hexatile::kernels::isa {                                             \
  void probe_simd(const testing::Request& request, testing::Response& response); \
  }
HEXATILE_SIMD_PROBE(portable)
HEXATILE_SIMD_PROBE(avx2)
HEXATILE_SIMD_PROBE(avx512)
HEXATILE_SIMD_PROBE(hvx)
