#pragma once

#include <cstdint>

// The crashes and hangs that the fault list asks for.
namespace hexatile::platform::model::crashes {

void on_batch();
void on_command_end();
// A chance to strike in the middle of a command.
void on_dma_completion();
void on_hmx_use();

}  // namespace hexatile::platform::model::crashes
