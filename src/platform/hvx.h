#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "platform/hexagon/hvx_instructions.h"

// HVX for kernels. They use the integer Q6_* intrinsics, the float functions of platform/hexagon/hvx_float.h,
// and the loads and stores here and in hvx_instructions.h. They never dereference a vector pointer.
namespace hexatile::hvx {

inline uint32_t offset_in_vector(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kVectorBytes;
}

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
