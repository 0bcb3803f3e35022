#include "sim/units/crashes.h"

#include "sim/units/cache.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"

namespace hexatile::sim::units::crashes {
namespace {

uint32_t batches = 0;   // begun
uint32_t commands = 0;  // finished

void inject_if(bool dies, bool hangs) {
  if (!dies && !hangs) return;
  report->fault_injected = 1;
  if (setup.faults.seed != 0) cache::evict_at_random();
  if (dies) os::exit(0);
  for (;;) block_on(&batches);
}

void inject_if_due() {
  const Faults& faults = setup.faults;
  inject_if(batches > faults.die_after || commands == faults.die_in_command,
            batches > faults.hang_after || commands == faults.hang_in_command);
}

}  // namespace

void on_batch() { ++batches; }

void on_command_end() {
  inject_if_due();
  ++commands;
}

void on_dma_completion() {
  if (batches != 0 && completes_early()) inject_if_due();
}

void on_hmx_use() { inject_if(setup.faults.die_in_hmx != 0, setup.faults.hang_in_hmx != 0); }

}  // namespace hexatile::sim::units::crashes
