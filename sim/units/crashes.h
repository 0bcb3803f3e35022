#pragma once

#include <cstdint>

// The crashes and hangs that the fault list asks for.
namespace hexatile::sim::units::crashes {

void on_batch();
void on_command_end();
// With a seed, a fault may be injected here, in the middle of a command.
void on_dma_completion();
void on_hmx_use();

}  // namespace hexatile::sim::units::crashes
