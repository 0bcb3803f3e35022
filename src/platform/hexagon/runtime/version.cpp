#include "platform/hexagon/instructions.h"

namespace hexatile::platform::instructions {

uint32_t hexagon_version() { return __HEXAGON_ARCH__; }

}  // namespace hexatile::platform::instructions
