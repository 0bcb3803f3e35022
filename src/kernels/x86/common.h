#pragma once

#include <immintrin.h>

#include <bit>

#include "kernels/cpu/coding.h"

// What AVX2 and AVX-512 share. kernels/cpu/isa.h documents the interface.
namespace hexatile::kernels::HEXATILE_ISA {

inline constexpr int32_t kDotBase = 0;

// Loads broadcast at no cost.
template <class T>
using Uniform = T;
inline Floats fetch(float value) { return splat(value); }
inline Ints fetch(int32_t value) { return splat_int(value); }
inline auto fetch_again(auto value) { return fetch(value); }

inline Codes broadcast_step(const int8_t* from) {
  return std::bit_cast<Codes>(splat_int(tiles::read<int32_t>(reinterpret_cast<const std::byte*>(from))));
}

// There are no byte shifts, and the masks remove what crosses from a neighbour.
inline Codes join_low_nibbles(Codes low, Codes high) {
  return (low & 0x0F) | (std::bit_cast<Codes>(std::bit_cast<Shorts>(high) << 4) & 0xF0);
}
inline Codes join_high_nibbles(Codes low, Codes high) {
  return (std::bit_cast<Codes>(std::bit_cast<Shorts>(low) >> 4) & 0x0F) | (high & 0xF0);
}

}  // namespace hexatile::kernels::HEXATILE_ISA
