#pragma once

#include <ostream>
#include <vector>

#include "probe.h"

namespace hexatile::testing {

// A place where probes run.
struct ProbeEngine {
  const char* name;
  uint32_t lanes;
  void (*probe)(const Request&, Response&);  // null for compiled Hexagon code in the emulator
  uint32_t version = 0;                      // of HVX

  std::vector<Response> run(const std::vector<Request>& requests) const;
  friend std::ostream& operator<<(std::ostream& out, const ProbeEngine& engine) { return out << engine.name; }
};

// Every instruction set that this machine can run.
std::vector<ProbeEngine> simd_engines();

}  // namespace hexatile::testing
