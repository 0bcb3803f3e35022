#pragma once

#include <cstdint>

#include "sim/units/hvx/integer.h"

// platform/hexagon/hvx_float.h in software. That file documents these functions.
namespace hexatile::hvx {

// A register that holds qfloats of `LaneBits` bits.
template <uint32_t LaneBits>
struct Qfloats {
  Vector bits;
  Vector hidden;  // v79's extra bits of each lane: see Qfloat::hidden_bits()
};

using Qf32 = Qfloats<32>;
using Qf16 = Qfloats<16>;
struct Qf32Pair {
  Qf32 even;
  Qf32 odd;
};

Qf32 qf32_add(const Vector& a, const Vector& b);
Qf32 qf32_add(const Qf32& a, const Vector& b);
Qf32 qf32_add(const Qf32& a, const Qf32& b);
Qf32 qf32_sub(const Vector& a, const Vector& b);
Qf32 qf32_sub(const Qf32& a, const Vector& b);
Qf32 qf32_sub(const Qf32& a, const Qf32& b);
Qf32 qf32_mul(const Vector& a, const Vector& b);
Qf32 qf32_mul(const Qf32& a, const Qf32& b);
Qf32Pair qf32_mul_hf(const Vector& a, const Vector& b);

Qf16 qf16_add(const Vector& a, const Vector& b);
Qf16 qf16_add(const Qf16& a, const Vector& b);
Qf16 qf16_add(const Qf16& a, const Qf16& b);
Qf16 qf16_sub(const Vector& a, const Vector& b);
Qf16 qf16_sub(const Qf16& a, const Vector& b);
Qf16 qf16_sub(const Qf16& a, const Qf16& b);
Qf16 qf16_mul(const Vector& a, const Vector& b);
Qf16 qf16_mul(const Qf16& a, const Vector& b);
Qf16 qf16_mul(const Qf16& a, const Qf16& b);

Vector to_sf(const Qf32& value);
Vector to_hf(const Qf16& value);
Vector to_hf(const Qf32Pair& value);

Vector add_sf(const Vector& a, const Vector& b);
Vector sub_sf(const Vector& a, const Vector& b);
Vector mul_sf(const Vector& a, const Vector& b);
Vector add_hf(const Vector& a, const Vector& b);
Vector sub_hf(const Vector& a, const Vector& b);
Vector mul_hf(const Vector& a, const Vector& b);
Vector mul_add_sf(const Vector& a, const Vector& b, const Vector& c);

Vector max_sf(const Vector& a, const Vector& b);
Vector min_sf(const Vector& a, const Vector& b);
Vector max_hf(const Vector& a, const Vector& b);
Vector min_hf(const Vector& a, const Vector& b);
Predicate greater_sf(const Vector& a, const Vector& b);
Predicate greater_hf(const Vector& a, const Vector& b);

Vector sf_from_int(const Vector& value);
Vector int_from_sf(const Vector& value);
Vector hf_from_int(const Vector& value);
Vector int_from_hf(const Vector& value);

}  // namespace hexatile::hvx
