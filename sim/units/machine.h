#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>

#include "base/sizes.h"
#include "sim/control.h"
#include "sim/faults.h"

// The simulated DSP's settings and its reports. Both are in memory that it shares with the host.
namespace hexatile::sim::units {

struct Setup {
  Faults faults;
  uint32_t chip = 0;  // its index in kChips
  uint32_t chip_version = 0;
  uint32_t library_version = 0;
  uint32_t hvx_units = 0;
  uint32_t vtcm_bytes = 0;
  uint32_t address_space_bytes = 0;
  uint32_t rpc_stack_bytes = 0;
  uint32_t lock_owner = 0;  // this session's name in Dram::Lock
};

struct Report {
  Counters counters;
  uint32_t live_mappings;
  uint32_t fault_injected;  // a fault has crashed or hung this DSP
  std::array<char, 504> violation;
};

extern Setup setup;
extern Report* report;
// The device program's own code and data.
inline Interval program_memory;

// Seeded by the fault list. Returns a number below `bound`.
uint32_t random_below(uint32_t bound);
// Whether queued DMA or HMX work should complete now. Always false with seed 0, so work completes as late as
// it can.
bool completes_early();

// An argument of fail(): text, a count or an address. Formatting it does not allocate.
struct FormatArg {
  FormatArg(const char* string) : text(string) {}
  FormatArg(const void* address) : number(reinterpret_cast<uintptr_t>(address)), base(16) {}
  template <std::integral T>
  FormatArg(T count) : number(static_cast<uint64_t>(count)) {}

  const char* text = nullptr;
  uint64_t number = 0;
  uint32_t base = 10;
};

// Optional: the name of the function that is running, and what to do once fail() has written its message.
inline const char* (*describe_location)() = nullptr;
inline void (*on_failure)() = nullptr;

// Reports a broken rule and ends the process. Each {} is replaced by the next argument.
[[noreturn]] void fail(const char* format, std::initializer_list<FormatArg> args = {});

// Reports a load or store that has faulted.
[[noreturn]] void fail_access(uintptr_t address);

inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline std::byte* pointer_to(uintptr_t address) { return reinterpret_cast<std::byte*>(address); }

}  // namespace hexatile::sim::units
