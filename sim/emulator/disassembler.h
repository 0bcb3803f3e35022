#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// LLVM's Hexagon disassembler, loaded at run time. It is the emulator's only decoder.
namespace hexatile::sim::emulator {

// The text of each instruction of one packet, in the order of encoding, without constant extenders. Empty
// if Hexagon `version` does not have the packet. HMX words, which LLVM lacks, come from hmx.h's table.
std::vector<std::string> disassemble(std::span<const uint32_t> packet, uint32_t address, uint32_t version);

// The packet's text for an error message, decoded as any version that has it.
std::string describe_packet(std::span<const uint32_t> packet, uint32_t address);

}  // namespace hexatile::sim::emulator
