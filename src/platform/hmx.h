#pragma once

#include <cstdint>

// The FP16 instructions of HMX. Only the thread of device/hmx_queue.h may issue them, and every operand
// must lie in VTCM. LLVM does not know them, so they are emitted as words.
//
// A tile is 32x32 halves. For C[m][n] = sum over k of A[m][k] * W[k][n], the index of a half is
//   A: 64 * (m / 2) + 2 * k + m % 2     W: 64 * (k / 2) + 2 * n + k % 2     C: 64 * (m / 2) + 2 * n + m % 2
namespace hexatile::hmx {

inline constexpr uint32_t kTileBytes = 2048;  // and a tile's alignment
inline constexpr uint32_t kMaxDeepTiles = 32;

// 32 low words, then 32 high words, one of each for a column. With high words of zero, a column's results
// are multiplied by the low half of its low word, and its high half is added.
inline constexpr uint32_t kBiasBytes = 256;  // and its alignment

// The instructions themselves, with the values of their registers. The simulator defines them as functions.
namespace instructions {

#if defined(HEXATILE_MODEL) || !defined(__hexagon__)

void clear();                       // mxclracc.hf
void load_bias(const void* block);  // bias = mxmem2(Rs)
// { activation.hf = mxmem(Rs,Rt):deep; weight.hf = mxmem(Rs,Rt) }
void multiply(const void* activations, uint32_t activation_range, const void* weights, uint32_t weight_range);
void store(void* tile, uint32_t mask);  // mxmem(Rs,Rt):after.hf = acc

#else

// The words name their registers, so the operands are pinned.
inline void clear() { asm volatile(".word 0xA6E0C013"); }

inline void load_bias(const void* block) {
  register const void* r0 asm("r0") = block;
  asm volatile(".word 0x9200C3FE" : : "r"(r0) : "memory");
}

// The two words are one packet.
inline void multiply(const void* activations, uint32_t activation_range, const void* weights,
                     uint32_t weight_range) {
  register const void* r0 asm("r0") = activations;
  register uint32_t r1 asm("r1") = activation_range;
  register const void* r2 asm("r2") = weights;
  register uint32_t r3 asm("r3") = weight_range;
  asm volatile(".word 0x920041E2\n\t.word 0x9202E3EF" : : "r"(r0), "r"(r1), "r"(r2), "r"(r3) : "memory");
}

inline void store(void* tile, uint32_t mask) {
  register void* r0 asm("r0") = tile;
  register uint32_t r1 asm("r1") = mask;
  asm volatile(".word 0xA6E0E104" : : "r"(r0), "r"(r1) : "memory");
}

#endif

}  // namespace instructions

using instructions::clear;
using instructions::load_bias;

// Adds the products of `tiles` consecutive tiles of each operand to the accumulator.
inline void multiply(const void* activations, const void* weights, uint32_t tiles) {
  for (uint32_t done = 0; done < tiles; done += kMaxDeepTiles) {
    const uint32_t range = (tiles - done < kMaxDeepTiles ? tiles - done : kMaxDeepTiles) * kTileBytes - 1;
    instructions::multiply(static_cast<const char*>(activations) + done * kTileBytes, range,
                           static_cast<const char*>(weights) + done * kTileBytes, range);
  }
}

// Rounds the accumulator to halves, through the bias block. Negative results keep their sign.
inline void store(void* tile) { instructions::store(tile, 0); }

}  // namespace hexatile::hmx
