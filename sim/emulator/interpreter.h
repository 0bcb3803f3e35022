#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "chips/chips.h"
#include "sim/emulator/cpu.h"

// Runs program()'s packets on the simulator's threads, and charges them to the clock.
namespace hexatile::sim::emulator {

using HostFunction = void (*)(Cpu&);

// Call it once, after loading the program and before running any of it.
void start(const Chip& chip);

// For a program with one thread: stops it with an error once the clock passes this.
void limit_cycles(uint64_t cycles);

// The registers of the running thread.
Cpu& running_cpu();

// Gives the running thread an empty guest stack.
void use_stack(uint32_t base, uint32_t bytes);

// Runs the guest function at `address` on the running thread's guest stack until it returns, and gives r0.
// Scalar registers are as before afterwards, so a host function may call this.
uint32_t call(uint32_t address, std::initializer_list<uint32_t> arguments);

// Gives a host function an address that guest code can call.
uint32_t bind(HostFunction function);
// Calls `function` whenever the packet at `address` is about to run.
void set_breakpoint(uint32_t address, HostFunction function);

// Adds each function's cycles since the last call to the clock's trace.
void trace_functions();

}  // namespace hexatile::sim::emulator
