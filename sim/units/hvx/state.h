#pragma once

#include <array>
#include <cstdint>

// The controls and counters of the HVX model.
namespace hexatile::hvx::model {

// Whose qfloat to follow: 73 (the default), 75, 79 or 81. For the whole process.
void set_version(uint32_t version);
uint32_t version();

// What an instruction occupies in its packet.
enum class Resource : uint8_t {
  kNone,  // names a register, and is no instruction
  kAlu,   // any one of the four compute units
  kDoubleAlu,
  kMultiply,
  kDoubleMultiply,
  kShift,
  kPermute,
  kPermuteShift,
  kLoad,
  kStore,
  kUnalignedLoad,
  kUnalignedStore,
  kWholePacket,  // part of an asm statement
  kCount,
};

// The vector instructions that have run. Not thread-local: the simulator's threads take turns on one of the
// host's, and its checks cover only low addresses.
using Work = std::array<uint64_t, static_cast<uint8_t>(Resource::kCount)>;
extern constinit Work work_done;

inline void count(Resource resource, uint32_t instructions = 1) {
  work_done[static_cast<uint8_t>(resource)] += instructions;
}

}  // namespace hexatile::hvx::model

namespace hexatile::platform::model {

// Ends the simulated DSP with a message that reaches the host.
[[noreturn]] void violation(const char* rule);

// Whether the running thread may use HVX. Only one simulated thread runs at a time, so one flag serves all.
extern bool vector_unit_held;

inline void require_vector_unit() {
  if (!vector_unit_held) violation("HVX was used by a thread that does not hold the HVX lock");
}

}  // namespace hexatile::platform::model
