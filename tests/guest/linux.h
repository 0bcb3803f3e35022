#pragma once

#include <cstdint>

// For static Hexagon programs, which run in hexatile-emulate and in qemu-hexagon.
namespace hexatile::guest {

enum SystemCall : uint32_t { kRead = 63, kWrite = 64, kExitGroup = 94 };

// Returns Linux's result, which is minus the error number on failure.
inline int32_t system_call(uint32_t number, uintptr_t a = 0, uintptr_t b = 0, uintptr_t c = 0,
                           uintptr_t d = 0, uintptr_t e = 0, uintptr_t f = 0) {
  register uintptr_t r0 asm("r0") = a, r1 asm("r1") = b, r2 asm("r2") = c, r3 asm("r3") = d;
  register uintptr_t r4 asm("r4") = e, r5 asm("r5") = f, r6 asm("r6") = number;
  asm volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
  return static_cast<int32_t>(r0);
}

// Reads or writes all the bytes. False at the end of the file or on an error.
inline bool transfer_all(SystemCall call, int fd, const void* data, uint32_t bytes) {
  for (uint32_t done = 0; done < bytes;) {
    const int32_t count = system_call(call, fd, reinterpret_cast<uintptr_t>(data) + done, bytes - done);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

inline bool read_input(void* data, uint32_t bytes) { return transfer_all(kRead, 0, data, bytes); }
inline bool write_output(const void* data, uint32_t bytes) { return transfer_all(kWrite, 1, data, bytes); }

// Each program defines this. The result is its exit status.
int run();

}  // namespace hexatile::guest
