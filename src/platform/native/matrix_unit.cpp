#include "platform/matrix_unit.h"

namespace hexatile::platform {

bool acquire_matrix_unit(uint32_t /*resource_context*/) { return false; }

void release_matrix_unit(uint32_t /*resource_context*/) {}

void finish_stores() {}

}  // namespace hexatile::platform
