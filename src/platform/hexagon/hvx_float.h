#pragma once

#include "platform/hexagon/hvx_converts.h"

// HVX float instructions, for v68 and every later generation. Include platform/hvx.h.
// A Vector holds 32 floats ("sf") or 64 halves ("hf").
//
// Arithmetic is qfloat. Up to v75 it has no infinity, NaN or exact zero: a result may be one ulp off, x - x
// is one ulp of x, and 0 * x is 2^-149 * x (2^-24 * x for halves). From v79 it rounds as IEEE does, by
// means of hidden register bits that any move, shuffle or spill loses. So there are two forms:
//
// - qf32_add(), qf16_mul() and the like leave a Qf32 or Qf16 in a register. Only further arithmetic, to_sf()
// and to_hf() can
//   read one. The build rejects a library in which one is moved; a loop that holds fewer values then cures
//   that.
// - add_sf(), mul_hf() and the like convert at once.
namespace hexatile::hvx {

struct Qf32 {
  Vector in_register;
};
struct Qf16 {
  Vector in_register;
};
// The even and the odd lanes of 64 halves.
struct Qf32Pair {
  Qf32 even;
  Qf32 odd;
};

inline Qf32 qf32_add(Vector a, Vector b) { return {Q6_Vqf32_vadd_VsfVsf(a, b)}; }
inline Qf32 qf32_add(Qf32 a, Vector b) { return {Q6_Vqf32_vadd_Vqf32Vsf(a.in_register, b)}; }
inline Qf32 qf32_add(Qf32 a, Qf32 b) { return {Q6_Vqf32_vadd_Vqf32Vqf32(a.in_register, b.in_register)}; }
inline Qf32 qf32_sub(Vector a, Vector b) { return {Q6_Vqf32_vsub_VsfVsf(a, b)}; }
inline Qf32 qf32_sub(Qf32 a, Vector b) { return {Q6_Vqf32_vsub_Vqf32Vsf(a.in_register, b)}; }
inline Qf32 qf32_sub(Qf32 a, Qf32 b) { return {Q6_Vqf32_vsub_Vqf32Vqf32(a.in_register, b.in_register)}; }
// A product is not normalised, so one of a heavily cancelled sum loses bits. Converting first avoids that.
inline Qf32 qf32_mul(Vector a, Vector b) { return {Q6_Vqf32_vmpy_VsfVsf(a, b)}; }
inline Qf32 qf32_mul(Qf32 a, Qf32 b) { return {Q6_Vqf32_vmpy_Vqf32Vqf32(a.in_register, b.in_register)}; }
inline Qf32Pair qf32_mul_hf(Vector a, Vector b) {
  const Pair product = Q6_Wqf32_vmpy_VhfVhf(a, b);
  return {{Q6_V_lo_W(product)}, {Q6_V_hi_W(product)}};
}

inline Qf16 qf16_add(Vector a, Vector b) { return {Q6_Vqf16_vadd_VhfVhf(a, b)}; }
inline Qf16 qf16_add(Qf16 a, Vector b) { return {Q6_Vqf16_vadd_Vqf16Vhf(a.in_register, b)}; }
inline Qf16 qf16_add(Qf16 a, Qf16 b) { return {Q6_Vqf16_vadd_Vqf16Vqf16(a.in_register, b.in_register)}; }
inline Qf16 qf16_sub(Vector a, Vector b) { return {Q6_Vqf16_vsub_VhfVhf(a, b)}; }
inline Qf16 qf16_sub(Qf16 a, Vector b) { return {Q6_Vqf16_vsub_Vqf16Vhf(a.in_register, b)}; }
inline Qf16 qf16_sub(Qf16 a, Qf16 b) { return {Q6_Vqf16_vsub_Vqf16Vqf16(a.in_register, b.in_register)}; }
inline Qf16 qf16_mul(Vector a, Vector b) { return {Q6_Vqf16_vmpy_VhfVhf(a, b)}; }
inline Qf16 qf16_mul(Qf16 a, Vector b) { return {Q6_Vqf16_vmpy_Vqf16Vhf(a.in_register, b)}; }
inline Qf16 qf16_mul(Qf16 a, Qf16 b) { return {Q6_Vqf16_vmpy_Vqf16Vqf16(a.in_register, b.in_register)}; }

inline Vector to_sf(Qf32 value) { return Q6_Vsf_equals_Vqf32(value.in_register); }
inline Vector to_hf(Qf16 value) { return Q6_Vhf_equals_Vqf16(value.in_register); }
inline Vector to_hf(Qf32Pair value) {
  return Q6_Vhf_equals_Wqf32(Q6_W_vcombine_VV(value.odd.in_register, value.even.in_register));
}

inline Vector add_sf(Vector a, Vector b) { return to_sf(qf32_add(a, b)); }
inline Vector sub_sf(Vector a, Vector b) { return to_sf(qf32_sub(a, b)); }
inline Vector mul_sf(Vector a, Vector b) { return to_sf(qf32_mul(a, b)); }
inline Vector add_hf(Vector a, Vector b) { return to_hf(qf16_add(a, b)); }
inline Vector sub_hf(Vector a, Vector b) { return to_hf(qf16_sub(a, b)); }
inline Vector mul_hf(Vector a, Vector b) { return to_hf(qf16_mul(a, b)); }
// a * b + c
inline Vector mul_add_sf(Vector a, Vector b, Vector c) { return to_sf(qf32_add(qf32_mul(a, b), c)); }

// These are exact and need no convert. They order infinities; what they make of NaN is not defined.
inline Vector max_sf(Vector a, Vector b) { return Q6_Vsf_vmax_VsfVsf(a, b); }
inline Vector min_sf(Vector a, Vector b) { return Q6_Vsf_vmin_VsfVsf(a, b); }
inline Vector max_hf(Vector a, Vector b) { return Q6_Vhf_vmax_VhfVhf(a, b); }
inline Vector min_hf(Vector a, Vector b) { return Q6_Vhf_vmin_VhfVhf(a, b); }
inline Predicate greater_sf(Vector a, Vector b) { return Q6_Q_vcmp_gt_VsfVsf(a, b); }
inline Predicate greater_hf(Vector a, Vector b) { return Q6_Q_vcmp_gt_VhfVhf(a, b); }

// Between floats and int32, and between halves and int16. Integers are truncated and saturate.
#if defined(__HVX_ARCH__) && __HVX_ARCH__ < 73
using software::hf_from_int, software::int_from_hf, software::int_from_sf, software::sf_from_int;
#else
inline Vector sf_from_int(Vector value) { return Q6_Vsf_equals_Vw(value); }
inline Vector int_from_sf(Vector value) { return Q6_Vw_equals_Vsf(value); }
inline Vector hf_from_int(Vector value) { return Q6_Vhf_equals_Vh(value); }
inline Vector int_from_hf(Vector value) { return Q6_Vh_equals_Vhf(value); }
#endif

}  // namespace hexatile::hvx
