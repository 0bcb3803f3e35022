#pragma once

#include "platform/hexagon/imports.h"
#include "sim/channel.h"

// The DSP's operating system, as far as platform/hexagon/imports.h reaches.
namespace hexatile::sim::firmware {

extern Channel* channel;

// Serves the host. Returns, with an exit status, only if it cannot start.
int run();

// Fails if the fault list took this function away: on silicon the call would jump to address 0.
void require_import(const char* name);

// Runs before each answer to the host. The emulator flushes its trace here.
inline void (*before_answer)() = [] {};

// The device program's probes call these. Faults that count batches or commands are injected here.
void begin_batch();
void end_command();

// The stack that the running thread's creator gave it.
const std::byte* declared_stack();

// Fails if votes have left the clock low.
void require_clock_vote();
// Simulates another client that asks for VTCM.
void ask_for_vtcm();

}  // namespace hexatile::sim::firmware
