#pragma once

#include "sim/units/hvx/float.h"
#include "sim/units/hvx/integer.h"

// Replaces the header of this name in src/, for device code that is compiled for the host.
namespace hexatile::hvx {

// Silicon drops the low bits of an aligned access's address without a word, so the model checks them.
inline void check_access(const void* aligned = nullptr) {
  platform::model::require_vector_unit();
  if (reinterpret_cast<uintptr_t>(aligned) % kVectorBytes != 0)
    platform::model::violation("an aligned HVX access is misaligned");
}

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

}  // namespace hexatile::hvx
