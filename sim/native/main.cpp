// hexatile-sim-native: a simulated session whose device code is compiled for the host and linked in.
#include "platform/hexagon/probes.h"
#include "sim/firmware/firmware.h"

// The linker's bounds of this program.
extern "C" char __ehdr_start[], _end[];  // NOLINT(bugprone-reserved-identifier)

void hexatile_probe_batch() { hexatile::sim::firmware::begin_batch(); }
void hexatile_probe_command() { hexatile::sim::firmware::end_command(); }

int main() {
  using hexatile::sim::units::address_of;
  hexatile::sim::units::program_memory = {static_cast<uint32_t>(address_of(__ehdr_start)),
                                          static_cast<uint32_t>(address_of(_end))};
  return hexatile::sim::firmware::run();
}
