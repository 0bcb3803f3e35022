#pragma once

#include <algorithm>
#include <array>

#include "sim/clock/clock.h"
#include "sim/clock/trace.h"

namespace hexatile::sim::clock {

// HMX works through a short queue of instructions while the thread that issued them goes on.
class HmxTimeline {
 public:
  void issue(double cycles) {
    double& oldest = finishes_[issued_++ % finishes_.size()];
    wait_until(oldest);
    const double begin = std::max<double>(free_, now);
    oldest = free_ = begin + cycles;
    trace::busy(trace::kHmxTrack, begin, free_);
  }

  void wait() const { wait_until(free_ + kHmxWaitCycles); }

 private:
  std::array<double, kHmxQueueDepth> finishes_{};
  uint32_t issued_ = 0;
  double free_ = 0;
};

}  // namespace hexatile::sim::clock
