#include "sim/units/hvx/state.h"

#include "sim/units/hooks.h"

#ifndef __hexagon__
#include <cstdio>
#endif

namespace hexatile::hvx::model {
namespace {

uint32_t modelled_version = 73;

}  // namespace

#ifndef __hexagon__
constinit Work work_done{};
#endif

void set_version(uint32_t version) { modelled_version = version; }
uint32_t version() { return modelled_version; }

}  // namespace hexatile::hvx::model

// For programs that run kernels without the simulator, whose own definitions replace these.
namespace hexatile::platform::model {

[[gnu::weak]] bool vector_unit_held = true;

[[gnu::weak]] void violation([[maybe_unused]] const char* rule) {
#ifndef __hexagon__
  std::fprintf(stderr, "hexatile: %s\n", rule);
#endif
  __builtin_trap();
}

}  // namespace hexatile::platform::model
