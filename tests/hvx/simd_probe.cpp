#include "kernels/simd.h"
#include "probe.h"

namespace hexatile::kernels::HEXATILE_ISA {
namespace {

using testing::Simd;

Floats compute(Simd operation, Floats a, Floats b, Floats c, int32_t scalar) {
  const Ints x = bits_of(a);
  const Ints y = bits_of(b);
  switch (operation) {
    case Simd::kAdd:
      return a + b;
    case Simd::kSubtract:
      return a - b;
    case Simd::kMultiply:
      return a * b;
    case Simd::kMulAdd:
      return mul_add(a, b, c);
    case Simd::kReciprocal:
      return reciprocal(a);
    case Simd::kMax:
      return max(a, b);
    case Simd::kMin:
      return min(a, b);
    case Simd::kSelectGreater:
      return select(greater(a, b), c, splat(0));
    case Simd::kIntegers:
      return select(greater(x, y), from_bits((shift_right(x, 2) + shift_right(y, 2)) ^ shift_left(x, scalar)),
                    from_bits(((x & splat_int(255)) - splat_int(scalar)) | y));
    case Simd::kToFloats:
      return to_floats(x);
    case Simd::kTruncate:
      return from_bits(truncate(a));
    case Simd::kFirstLanes:
      return select(first_lanes(scalar), a, b);
    case Simd::kSwapLanes:
      return swap_lanes(a, scalar);
    case Simd::kSumLanes:
      return sum_lanes(a);
    case Simd::kMaxLanes:
      return max_lanes(a);
    default:
      return splat(first_lane(a));
  }
}

}  // namespace

void probe_simd(const testing::Request& request, testing::Response& response) {
  const auto* in = reinterpret_cast<const float*>(&request.operands);
  auto* out = reinterpret_cast<float*>(&response.words);
  const auto count = static_cast<uint32_t>(request.scalar);
  switch (request.operation) {
    case Simd::kLoadFirst:
      return store(out + request.to, load_first(in + request.from, count));
    case Simd::kStoreFirst:
      return store_first(out + request.to, load(in + request.from), count);
    case Simd::kLoadHalves:
      return store(out, load_halves(reinterpret_cast<const uint16_t*>(in) + request.from, count));
    case Simd::kStoreHalves:
      return store_halves(reinterpret_cast<uint16_t*>(out) + request.to, load(in), count);
    case Simd::kLoadBytes:
      return store(out, from_bits(load_bytes(reinterpret_cast<const int8_t*>(in) + request.from)));
    case Simd::kStoreBytes:
      return store_bytes(reinterpret_cast<int8_t*>(out) + request.to, bits_of(load(in)));
    default:
      return store(out, compute(request.operation, load(in), load(in + 32), load(in + 64), request.scalar));
  }
}

}  // namespace hexatile::kernels::HEXATILE_ISA
