#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "wire/counters.h"

// The process's counters, which --stats writes as JSON. Any thread may add to them.
namespace hexatile::runtime::stats {

// Dots in a name nest it: "matmuls.hvx".
void add(std::string_view name, uint64_t amount = 1);
void add(const wire::Counters& counters, bool on_npu);

uint64_t value(std::string_view name);
Status write(const std::string& path);

// While a Pause exists, its thread's additions are ignored. Self-tests use it.
class Pause {
 public:
  Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause();
};

bool is_paused();

}  // namespace hexatile::runtime::stats
