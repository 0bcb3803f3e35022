#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "sim/units/hooks.h"

// HVX for kernels: one source, three builds.
//
//   build     macros                        integer Q6_* intrinsics    float functions
//   silicon   __hexagon__                   real                       real
//   qemu      __hexagon__, HEXATILE_MODEL   real, v67 at the newest    sim/units/hvx
//   native    HEXATILE_MODEL                sim/units/hvx         sim/units/hvx
//
// Kernels use the integer intrinsics listed in sim/units/hvx/integer.inc, the float functions of
// platform/hvx_float.h, and the loads and stores below. They never dereference a vector pointer.
#ifdef __hexagon__
#include <hvx_hexagon_protos.h>

namespace hexatile::hvx {
using Vector = int32_t __attribute__((vector_size(kVectorBytes)));
using Pair = int32_t __attribute__((vector_size(2 * kVectorBytes)));
using Predicate = Vector;
}  // namespace hexatile::hvx
#else
#include "sim/units/hvx/integer.h"
#endif

#include "platform/hvx_float.h"

namespace hexatile::hvx {

inline uint32_t offset_in_vector(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kVectorBytes;
}

// Silicon drops the low bits of an aligned access's address without a word, so the models check them.
inline void check_access([[maybe_unused]] const void* aligned = nullptr) {
#if defined(HEXATILE_MODEL) || !defined(__hexagon__)
  platform::model::require_vector_unit();
  if (offset_in_vector(aligned) != 0) platform::model::violation("an aligned HVX access is misaligned");
#endif
}

#ifdef __hexagon__

using AlignedMemory [[gnu::may_alias]] = Vector;
using UnalignedMemory [[gnu::may_alias, gnu::aligned(1)]] = Vector;
static_assert(alignof(UnalignedMemory) == 1);

inline Vector load(const void* from) {
  check_access(from);
  return *static_cast<const AlignedMemory*>(from);
}
inline void store(void* to, Vector value) {
  check_access(to);
  *static_cast<AlignedMemory*>(to) = value;
}
inline Vector load_unaligned(const void* from) { return *static_cast<const UnalignedMemory*>(from); }
inline void store_unaligned(void* to, Vector value) { *static_cast<UnalignedMemory*>(to) = value; }

// Writes the chosen bytes of an aligned vector, and leaves the others to other threads.
inline void store_if(Predicate chosen, void* to, Vector value) {
  check_access(to);
  Q6_vmem_QRIV(chosen, to, value);
}

#else

inline Vector load(const void* from) {
  check_access(from);
  return model::read(from, model::Resource::kLoad);
}
inline void store(void* to, const Vector& value) {
  check_access(to);
  model::write(to, value, model::Resource::kStore);
}
inline Vector load_unaligned(const void* from) {
  check_access();
  return model::read(from, model::Resource::kUnalignedLoad);
}
inline void store_unaligned(void* to, const Vector& value) {
  check_access();
  model::write(to, value, model::Resource::kUnalignedStore);
}
inline void store_if(const Predicate& chosen, void* to, const Vector& value) {
  check_access(to);
  model::write_if(chosen, to, value);
}

#endif

// The aligned vector that holds this byte.
inline Vector load_around(const void* byte) {
  return load(static_cast<const std::byte*>(byte) - offset_in_vector(byte));
}

// True in bytes 0 to count - 1, for a count from 1 to 128.
inline Predicate first_bytes(uint32_t count) { return Q6_Q_vsetq2_R(static_cast<int32_t>(count)); }

// `count` bytes (1 to 128) from any address, followed by junk. Touches only the vectors that hold them.
inline Vector load_bytes(const void* from, uint32_t count) {
  return Q6_V_valign_VVR(load_around(static_cast<const std::byte*>(from) + count - 1), load_around(from),
                         static_cast<int32_t>(offset_in_vector(from)));
}

// Writes the first `count` bytes (1 to 128) of a vector to any address, and no others.
inline void store_bytes(void* to, Vector value, uint32_t count) {
  const uint32_t begin = offset_in_vector(to);
  const uint32_t end = begin + count;
  std::byte* aligned = static_cast<std::byte*>(to) - begin;
  const Vector rotated = Q6_V_vlalign_VVR(value, value, static_cast<int32_t>(begin));
  const Predicate before = Q6_Q_vsetq_R(static_cast<int32_t>(begin));
  if (end <= kVectorBytes) return store_if(Q6_Q_and_QQn(first_bytes(end), before), aligned, rotated);
  store_if(Q6_Q_not_Q(before), aligned, rotated);
  store_if(first_bytes(end - kVectorBytes), aligned + kVectorBytes, rotated);
}

}  // namespace hexatile::hvx
