#pragma once

#include <cstdint>
#include <string>

namespace hexatile::sim::emulator {

// LLVM 22 does not know HMX. This disassembles an HMX word of Hexagon `version` in the syntax of a call, such
// as "mxstore(r0,r1):hf". For any other word it returns an empty string. The word's parse bits must be zero.
std::string hmx_text(uint32_t word, uint32_t version);

}  // namespace hexatile::sim::emulator
