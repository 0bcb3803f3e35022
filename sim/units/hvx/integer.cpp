#include "sim/units/hvx/integer.h"

#include "sim/units/hvx/lanes.h"

namespace hexatile::sim::hvx {

Interval next_run(const Predicate& mask, uint32_t from) {
  const auto find = [&](uint32_t start, int wanted) {
    const u8* bytes = mask.mask.bytes.data();
    const void* found = std::memchr(bytes + start, wanted, kVectorBytes - start);
    return found != nullptr ? static_cast<uint32_t>(static_cast<const u8*>(found) - bytes) : kVectorBytes;
  };
  const uint32_t begin = find(from, 255);
  return {begin, find(begin, 0)};
}

inline namespace intrinsics {

#define HEXATILE_HVX(Result, name, shape, resource, ...) \
  [[gnu::flatten]] Result Q6_##name HEXATILE_HVX_##shape { return __VA_ARGS__; }
#include "sim/units/hvx/integer.inc"
#undef HEXATILE_HVX

}  // namespace intrinsics
}  // namespace hexatile::sim::hvx
