#include "sim/firmware/firmware.h"

#ifdef __hexagon__
#include "platform/hexagon/runtime/linux.h"
#endif

#ifdef __hexagon__
int hexatile::platform::qemu::run() { return sim::firmware::run(); }
#else
int main() { return hexatile::sim::firmware::run(); }
#endif
