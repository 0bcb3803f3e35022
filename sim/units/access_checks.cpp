#include "sim/units/access_checks.h"

#include "sim/units/cache.h"
#include "sim/units/hmx_unit.h"
#include "sim/units/machine.h"
#include "sim/units/vtcm.h"

namespace hexatile::sim::units {
namespace {

constexpr uint32_t kWidestScalar = 8;

void reject_race(uintptr_t address, uint32_t bytes, Access access) {
  if (const PendingAccess* pending = find_conflict({address, bytes}, access)) {
    fail("code {} {} while {} still {} there: a wait is missing",
         {verb(access), pointer_to(address), pending->unit, verb(pending->access)});
  }
}

}  // namespace

void check_access(uintptr_t address, size_t bytes, Access access) {
  if (const Mapping* mapping = find_mapping(address, bytes)) {
    if (may_conflict(address, access)) reject_race(address, bytes, access);
    cache::touch(*mapping, address, bytes, access);
  } else if (vtcm::holds(address, bytes)) {
    for (uintptr_t line = round_down<uintptr_t>(address, kVectorBytes); line < address + bytes;
         line += kVectorBytes) {
      if (may_conflict(line, access)) return reject_race(address, bytes, access);
    }
  }
}

void check_scalar_access(uintptr_t address, uint32_t bytes, Access access) {
  if (address % bytes != 0)
    fail("misaligned access: code {} {} bytes at {}", {verb(access), bytes, pointer_to(address)});
  if (bytes <= kWidestScalar && access == Access::kRead) hmx::before_scalar_load(address, bytes);
  check_access(address, bytes, access);
}

}  // namespace hexatile::sim::units
