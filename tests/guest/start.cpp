#include "guest/linux.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void _start() {
  hexatile::guest::system_call(hexatile::guest::kExitGroup, hexatile::guest::run());
}
