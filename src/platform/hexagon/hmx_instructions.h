#pragma once

#include <cstdint>

// HMX's instructions, with the values of their registers. LLVM does not know them, so they are emitted as
// words. A word names its registers, so the operands are pinned.
namespace hexatile::hmx::instructions {

// mxclracc.hf
inline void clear() { asm volatile(".word 0xA6E0C013"); }

// bias = mxmem2(Rs)
inline void load_bias(const void* block) {
  register const void* r0 asm("r0") = block;
  asm volatile(".word 0x9200C3FE" : : "r"(r0) : "memory");
}

// { activation.hf = mxmem(Rs,Rt):deep; weight.hf = mxmem(Rs,Rt) }
inline void multiply(const void* activations, uint32_t activation_range, const void* weights,
                     uint32_t weight_range) {
  register const void* r0 asm("r0") = activations;
  register uint32_t r1 asm("r1") = activation_range;
  register const void* r2 asm("r2") = weights;
  register uint32_t r3 asm("r3") = weight_range;
  asm volatile(".word 0x920041E2\n\t.word 0x9202E3EF" : : "r"(r0), "r"(r1), "r"(r2), "r"(r3) : "memory");
}

// mxmem(Rs,Rt):after.hf = acc
inline void store(void* tile, uint32_t mask) {
  register void* r0 asm("r0") = tile;
  register uint32_t r1 asm("r1") = mask;
  asm volatile(".word 0xA6E0E104" : : "r"(r0), "r"(r1) : "memory");
}

// cvt.hf = acc(Rs), from v73
inline void convert(uint32_t control) {
  register uint32_t r0 asm("r0") = control;
  asm volatile(".word 0xA6E0DA10" : : "r"(r0));
}

// mxmem(Rs,Rt) = cvt, from v73
inline void store_converted(void* tile, uint32_t mask) {
  register void* r0 asm("r0") = tile;
  register uint32_t r1 asm("r1") = mask;
  asm volatile(".word 0xA6E0C118" : : "r"(r0), "r"(r1) : "memory");
}

// mxclracc
inline void clear_integer() { asm volatile(".word 0xA6E0C011"); }

// { activation.ub = mxmem(Rs,Rt):deep; weight.b = mxmem(Rs,Rt) }, with `:deep` on the weights if kWide
template <bool kWide>
void multiply_integer(const void* activations, uint32_t activation_range, const void* weights,
                      uint32_t weight_range) {
  register const void* r0 asm("r0") = activations;
  register uint32_t r1 asm("r1") = activation_range;
  register const void* r2 asm("r2") = weights;
  register uint32_t r3 asm("r3") = weight_range;
  asm volatile(".word 0x920041E0\n\t.word %4"
               :
               : "r"(r0), "r"(r1), "r"(r2), "r"(r3), "n"(kWide ? 0x9202E3E8 : 0x9202E3E0)
               : "memory");
}

// cvt.ub = acc(Rs), then mxmem(Rs,Rt) = cvt with the range of all 64 rows, from v73
inline void store_bytes(void* tile, uint32_t control) {
  register void* r0 asm("r0") = tile;
  register uint32_t r1 asm("r1") = 0xF00;
  register uint32_t r2 asm("r2") = control;
  asm volatile(".word 0xA6E2D710\n\t.word 0xA6E0C118" : : "r"(r0), "r"(r1), "r"(r2) : "memory");
}

}  // namespace hexatile::hmx::instructions
