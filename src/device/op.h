#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/layout.h"
#include "device/target.h"
#include "tiles/tiles.h"
#include "wire/program.h"

namespace hexatile::device {

class Context;

// A tensor with its address, which is null while planning and validating. An absent one is all zeros.
struct View : wire::Tensor {
  std::byte* data;

  explicit operator bool() const { return shape[0] != 0; }
  bool tiled() const { return (flags & wire::kTiled) != 0; }
  uint32_t extent() const { return static_cast<uint32_t>(wire::extent(*this)); }
  // Whether it is present and consists of dense, untiled rows of this type.
  bool is(Type wanted) const { return *this && type == wanted && has_dense_rows() && !tiled(); }
  bool overlaps(const View& other) const {
    return *this && other && buffer == other.buffer && offset < other.offset + other.extent() &&
           other.offset < offset + extent();
  }

  template <class T = std::byte>
  T* row(uint32_t i1, uint32_t i2 = 0, uint32_t i3 = 0) const {
    return reinterpret_cast<T*>(data + i1 * stride[1] + i2 * stride[2] + i3 * stride[3]);
  }
};

inline bool is_valid_tiling(const View& view) {
  return tiles::can_tile(view.type, view.shape[0]) && view.stride[1] == view.bytes_per_row();
}

// How many of each matrix's first rows are in tiles.
inline uint32_t tiled_rows(const View& view) {
  return view.tiled() ? round_down(view.shape[1], tiles::kPanelRows) : 0;
}

struct Operands {
  std::array<View, wire::kSlots> views;
  wire::Params params;
  wire::Epilogue epilogue;
  wire::Kernel kernel;
  wire::Tuning tuning;

  const View& operator[](uint32_t slot) const { return views[slot]; }
};

// How one op is validated and run. Its kernels' tunings and costs are in compiler/kernels.h.
struct OpRules {
  const char* name;
  uint32_t outputs = 1;  // how many leading slots it writes

  // Why these operands are invalid, or null. Operands that pass, and whose footprint fits, must be safe to
  // run on any data. The answer depends on neither kernel nor target, so that any engine can take over a
  // plan.
  const char* (*check)(const Operands&);
  void (*run)(Context&, const Operands&);

  // The memory that the command's kernel and tuning need, or kNeverFits. An op without this function uses no
  // scratchpad, and has only Kernel::kVector.
  Footprint (*footprint)(const Operands&, const Target&) = nullptr;

  // Optional. Starts fetching constant operands during earlier commands.
  void (*prefetch)(Context&, const Operands&) = nullptr;
  // Set when run() tells the cache tracker what it wrote. Otherwise all of each output counts as dirty.
  bool tracks_writes = false;
};

#define HEXATILE_DECLARE_OP(name) extern const OpRules k##name##Op;
HEXATILE_OPS(HEXATILE_DECLARE_OP)

const OpRules& rules_of(wire::Op op);

}  // namespace hexatile::device
