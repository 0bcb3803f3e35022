#pragma once

#include <chrono>
#include <cstdint>

namespace hexatile::tool::hub {

// Shows a transfer's progress, rate and time left on standard error: as a bar on a terminal, and otherwise as
// a line for each tenth. Work that ends within half a second shows nothing.
class Progress {
 public:
  Progress(const char* label, uint64_t done, uint64_t total)
      : label_(label), total_(total), shown_bytes_(done) {}
  ~Progress() { clear(); }

  void update(uint64_t done);
  // Erases the bar, so that a message can be printed.
  void clear();

 private:
  const char* label_;
  uint64_t total_;
  uint64_t shown_bytes_;
  std::chrono::steady_clock::time_point shown_at_ = std::chrono::steady_clock::now();
  double bytes_per_second_ = 0;
  bool has_bar_ = false;
};

}  // namespace hexatile::tool::hub
