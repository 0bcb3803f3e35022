#pragma once

#include <cstdint>
#include <vector>

#include "sim/emulator/micro_op.h"

namespace hexatile::sim::emulator {

// A packet, ready to run.
struct Packet {
  std::vector<MicroOp> ops;
  uint32_t address = 0;
  uint32_t next_address = 0;
  // A bit for each of r0 to r31, then of v0 to v31. A packet stalls if its `early_reads` meet the
  // `late_writes` of the one before.
  uint64_t early_reads = 0;
  uint64_t late_writes = 0;
  bool uses_hvx = false;
  Packet* successor = nullptr;  // the one that ran next last time, which saves most look-ups

  // For the profile.
  uint64_t runs = 0;
  uint64_t cycles = 0;
};

// Translates the packet at `address`, or fails with the name of an instruction that cannot run.
Packet translate(uint32_t address, uint32_t hexagon_version);

// Ends a packet's micro-ops.
inline constexpr MicroOp kEndOfPacket{[](Cpu&, const MicroOp*) {}};

}  // namespace hexatile::sim::emulator
