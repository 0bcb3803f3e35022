#pragma once

#include "device/context.h"
#include "device/op.h"

// Row indices that come from the data, and so are checked as they are used.
namespace hexatile::device {

inline bool holds_indices(const View& view) {
  return view && !view.tiled() && (view.type == Type::kI32 || view.type == Type::kI64);
}

// An expert id of -1 means that the token uses no expert in that position.
inline bool chooses_no_expert(const View& ids, uint32_t choice, uint32_t token) {
  return ids.type == Type::kI32 &&
         *reinterpret_cast<const int32_t*>(ids.row(token) + choice * ids.stride[0]) == -1;
}

// The index at [i0, i1, i2] if it is below `limit`. Otherwise it fails the run and returns wire::kAbsent.
inline uint32_t checked_index(Context& context, const View& indices, uint32_t i0, uint32_t i1, uint32_t i2,
                              uint32_t limit) {
  const std::byte* at = indices.row(i1, i2) + i0 * indices.stride[0];
  const uint64_t index = indices.type == Type::kI64 ? *reinterpret_cast<const uint64_t*>(at)
                                                    : *reinterpret_cast<const uint32_t*>(at);
  if (index < limit) return static_cast<uint32_t>(index);
  context.fail(wire::Error::kBadIndex, "an index is out of range");
  return wire::kAbsent;
}

}  // namespace hexatile::device
