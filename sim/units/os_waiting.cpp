// The part of os.h that the stand-in driver uses too.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

#include "sim/units/os.h"

namespace hexatile::sim::units::os {

uint64_t now_us() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000ULL + time.tv_nsec / 1000;
}

void wait(uint32_t* word, uint32_t value, uint64_t timeout_us) {
  const timespec timeout{static_cast<time_t>(timeout_us / 1'000'000),
                         static_cast<long>(timeout_us % 1'000'000 * 1000)};
  syscall(SYS_futex, word, FUTEX_WAIT, value, timeout_us == kForever ? nullptr : &timeout);
}

void wake(uint32_t* word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX); }

}  // namespace hexatile::sim::units::os
