#pragma once

namespace hexatile::sim::units::dma {

// Whether the running thread's engine has work that has not completed.
bool busy();

}  // namespace hexatile::sim::units::dma
