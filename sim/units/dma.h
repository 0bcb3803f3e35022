#pragma once

namespace hexatile::platform::model::dma {

// Whether the running thread's engine has work that has not completed.
bool busy();

}  // namespace hexatile::platform::model::dma
