#include "platform/hexagon/probes.h"

// Weak, so that calls are not optimised away and a build can link others in their place.
[[gnu::weak]] void hexatile_probe_batch() {}
[[gnu::weak]] void hexatile_probe_command() {}
