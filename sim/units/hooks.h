#pragma once

#include <cstdint>

// What device code tells the simulator, in HEXATILE_MODEL builds only.
namespace hexatile::platform::model {

// A batch of model work begins, and one of its commands has run. The faults that count them strike here.
void begin_batch();
void inside_command();

// Ends the simulated DSP with a message that reaches the host.
[[noreturn]] void violation(const char* rule);

// Whether the running thread may use HVX. Simulated threads take turns, so one flag serves them all.
extern bool vector_unit_held;

inline void require_vector_unit() {
  if (!vector_unit_held) violation("HVX was used by a thread that does not hold the HVX lock");
}

}  // namespace hexatile::platform::model
