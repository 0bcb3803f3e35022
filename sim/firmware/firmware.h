#pragma once

#include "platform/hexagon/imports.h"
#include "sim/channel.h"

// The DSP's operating system, as far as platform/hexagon/imports.h reaches.
namespace hexatile::sim::firmware {

extern Channel* channel;

// Serves the host. Returns, with an exit status, only if it cannot start.
int run();

// Brings the report up to date. Call it before each answer.
void publish_counters();

// Fails if the fault list took this function away: on silicon the call would jump to address 0.
void require_import(const char* name);

// Set by the emulator, to bring its trace up to date as well.
inline void (*before_answer)() = nullptr;

// What the device program's probes do. The faults that count batches and commands strike here.
void begin_batch();
void end_command();

// The stack that the running thread's creator gave it.
const std::byte* declared_stack();

// Fails if votes have left the clock low.
void require_clock_vote();
// Plays another client that wants VTCM.
void ask_for_vtcm();

}  // namespace hexatile::sim::firmware
