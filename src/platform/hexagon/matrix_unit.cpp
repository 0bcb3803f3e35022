#include "platform/matrix_unit.h"

#include "platform/hexagon/imports.h"
#include "platform/hexagon/instructions.h"

namespace hexatile::platform {

bool acquire_matrix_unit(uint32_t resource_context) {
  return HEXATILE_HAS_IMPORT(compute_resource_hmx_lock) && HEXATILE_HAS_IMPORT(compute_resource_hmx_unlock) &&
         compute_resource_hmx_lock(resource_context) == 0;
}

void release_matrix_unit(uint32_t resource_context) { compute_resource_hmx_unlock(resource_context); }

void finish_stores() { instructions::syncht(); }

}  // namespace hexatile::platform
