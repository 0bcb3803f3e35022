#pragma once

#include <array>
#include <cstdint>

#include "sim/units/hvx/integer.h"

namespace hexatile::sim::emulator {

// Indices into Cpu::scalars.
enum ScalarSlot : uint8_t {
  kStackPointer = 29,
  kFramePointer = 30,
  kLinkRegister = 31,
  kControl = 32,  // c0 to c31
  kLoopStart0 = kControl,
  kLoopCount0,
  kLoopStart1,
  kLoopCount1,
  kAllPredicates,  // p3:0; transfers pack and unpack it
  kModifier0 = kControl + 6,
  kUserStatus = kControl + 8,
  kProgramCounter,
  kCircularStart0 = kControl + 12,
  kCycleCount = kControl + 14,
  kFrameKey = kControl + 17,
  kPacketCount,
  kTimer = kControl + 30,
  kPredicates = 64,  // p0 to p3
  kScalarRegisters = 68,
  // Then a copy of each register, for a packet that reads the old value of one that it also writes.
  kZero = 2 * kScalarRegisters,
  kScalarTemporaries = kZero + 2,
  kScalarSlots = kScalarTemporaries + 64,
};

// Indices into Cpu::vectors: the registers, their copies, then temporaries.
enum VectorSlot : uint8_t {
  kVectorPredicates = 32,  // q0 to q3, a byte for each bit
  kGatherResult = 36,      // vtmp
  kVectorRegisters = 38,
  kVectorTemporaries = 2 * kVectorRegisters,
  kVectorSlots = kVectorTemporaries + 32,
};

// The registers of one hardware thread.
struct Cpu {
  alignas(8) std::array<uint32_t, kScalarSlots> scalars{};
  uint32_t address = 0;  // of the packet that is running
  uint32_t next_address = 0;
  bool branched = false;  // only a packet's first taken branch counts

  // Load-locked's reservation.
  uint32_t locked_address = 0;
  uint64_t locked_value = 0;

  uint32_t stack_limit = 0;  // the lowest that r29 may go
  uint64_t packets = 0;

  std::array<bool, kVectorSlots> has_hidden_bits{};
  alignas(64) std::array<hvx::Vector, kVectorSlots> vectors{};
  std::array<hvx::Vector, kVectorSlots> hidden_bits{};  // of qfloat results
};

}  // namespace hexatile::sim::emulator
