#pragma once

#include <array>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/hvx/state.h"

// HVX's registers, memory accesses and integer intrinsics on the host.
namespace hexatile::hvx {

struct alignas(32) Vector {
  std::array<uint8_t, kVectorBytes> bytes;
};
struct Pair {
  Vector low;
  Vector high;
};
struct Predicate {
  Vector mask;  // each byte is 0 or 255
};

}  // namespace hexatile::hvx

namespace hexatile::sim::hvx {

using namespace hexatile::hvx;

// Memory accesses are inline, so that the simulator and the sanitizers see them.
inline Vector read(const void* from) {
  Vector value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}

inline void write(void* to, const Vector& value) { __builtin_memcpy(to, &value, sizeof(value)); }

// The next run of bytes that the mask selects, at or after `from`. It is empty when there is none.
Interval next_run(const Predicate& mask, uint32_t from);

inline void write_if(const Predicate& mask, void* to, const Vector& value) {
  for (Interval run = next_run(mask, 0); run.size() != 0; run = next_run(mask, run.end)) {
    __builtin_memcpy(static_cast<uint8_t*>(to) + run.begin, &value.bytes[run.begin], run.size());
  }
}

using V = const Vector&;
using W = const Pair&;
using Q = const Predicate&;

}  // namespace hexatile::sim::hvx

// Parameter lists, named as the intrinsics' suffixes are.
#define HEXATILE_HVX_NONE ()
#define HEXATILE_HVX_R (int32_t r)
#define HEXATILE_HVX_V (V a)
#define HEXATILE_HVX_VR (V a, int32_t r)
#define HEXATILE_HVX_VV (V a, V b)
#define HEXATILE_HVX_VVR (V a, V b, int32_t r)
#define HEXATILE_HVX_VVI (V a, V b, int32_t r)
#define HEXATILE_HVX_VVV (V a, V b, V c)
#define HEXATILE_HVX_VVVR (V a, V b, V c, int32_t r)
#define HEXATILE_HVX_VVVI (V a, V b, V c, int32_t r)
#define HEXATILE_HVX_VVQ (V a, V b, Q q)
#define HEXATILE_HVX_VP (V a, int64_t table)
#define HEXATILE_HVX_VVP (V a, V b, int64_t table)
#define HEXATILE_HVX_VWR (V a, W w, int32_t r)
#define HEXATILE_HVX_W (W w)
#define HEXATILE_HVX_WV (W w, V a)
#define HEXATILE_HVX_WRI (W w, int32_t r, int32_t immediate)
#define HEXATILE_HVX_WR (W w, int32_t r)
#define HEXATILE_HVX_WW (W w, W x)
#define HEXATILE_HVX_WWR (W w, W x, int32_t r)
#define HEXATILE_HVX_WVR (W w, V a, int32_t r)
#define HEXATILE_HVX_WVV (W w, V a, V b)
#define HEXATILE_HVX_WVVR (W w, V a, V b, int32_t r)
#define HEXATILE_HVX_Q (Q q)
#define HEXATILE_HVX_QR (Q q, int32_t r)
#define HEXATILE_HVX_QQ (Q q, Q p)
#define HEXATILE_HVX_QV (Q q, V a)
#define HEXATILE_HVX_QVV (Q q, V a, V b)
#define HEXATILE_HVX_VQR (V a, Q q, int32_t r)

namespace hexatile::sim::hvx {
inline namespace intrinsics {

#define HEXATILE_HVX(Result, name, shape, resource, ...) Result Q6_##name HEXATILE_HVX_##shape
#include "sim/units/hvx/integer.inc"
#undef HEXATILE_HVX

inline Vector Q6_V_lo_W(W w) { return w.low; }
inline Vector Q6_V_hi_W(W w) { return w.high; }
inline Pair Q6_W_vcombine_VV(V high, V low) { return {low, high}; }

}  // namespace intrinsics
}  // namespace hexatile::sim::hvx

// On Hexagon the intrinsics are macros, which every namespace sees.
using namespace hexatile::sim::hvx::intrinsics;
