#include "platform/hexagon/runtime/linux.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] void _start() {
  namespace qemu = hexatile::platform::qemu;
  qemu::system_call(qemu::kExitGroup, qemu::run());
}
