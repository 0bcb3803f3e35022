#pragma once

#include "sim/units/hmx_unit.h"

// Replaces the header of this name in src/, for device code that is compiled for the host.
namespace hexatile::hmx::instructions {

namespace unit = sim::units::hmx;

inline uint32_t address_of(const void* data) {
  return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(data));
}

inline void clear() { unit::clear(false); }
inline void load_bias(const void* block) { unit::load_bias(address_of(block)); }
inline void multiply(const void* activations, uint32_t activation_range, const void* weights,
                     uint32_t weight_range) {
  unit::multiply({.address = address_of(activations), .range = activation_range, .is_deep = true},
                 {address_of(weights), weight_range});
}
inline void convert(uint32_t control) { unit::convert(unit::Output::kHalf, control); }
inline void store_converted(void* tile, uint32_t mask) {
  unit::store_converted(address_of(tile), mask, false);
}
inline void store(void* tile, uint32_t mask) {
  convert(unit::kKeepSign);
  store_converted(tile, mask);
}

inline void clear_integer() { unit::clear(true); }
template <bool kWide>
void multiply_integer(const void* activations, uint32_t activation_range, const void* weights,
                      uint32_t weight_range) {
  unit::multiply({address_of(activations), activation_range, true, true, false},
                 {address_of(weights), weight_range, true, kWide});
}
inline void store_bytes(void* tile, uint32_t control) {
  unit::convert(unit::Output::kByte, control);
  unit::store_converted(address_of(tile), 0xF00, false);
}

}  // namespace hexatile::hmx::instructions
