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
  uint32_t rows() const { return shape[1] * shape[2] * shape[3]; }
  uint32_t bytes_per_row() const { return row_bytes(type, shape[0]); }
  uint32_t extent() const { return static_cast<uint32_t>(wire::extent(*this)); }
  // Whether each row's values lie side by side.
  bool has_dense_rows() const {
    return stride[0] == info(type).block_bytes || shape[0] == info(type).block_values;
  }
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
  wire::Tuning tuning;

  const View& operator[](uint32_t slot) const { return views[slot]; }
};

// One op, for the host that plans it and the device that runs it.
struct OpRules {
  const char* name;
  uint32_t outputs = 1;  // how many leading slots it writes

  // Why these operands cannot run, or null. Whatever passes this and fits must be safe to run, whatever
  // the data. It ignores the tuning, and holds for every target, so that any engine can take over.
  const char* (*check)(const Operands&);
  void (*run)(Context&, const Operands&);

  // Optional. The host chooses a tuning; the footprint says what it takes, or kNeverFits.
  wire::Tuning (*tune)(const Operands&, const Target&) = nullptr;
  Footprint (*footprint)(const Operands&, const Target&) = nullptr;

  // Optional. Starts fetching constant operands during earlier commands.
  void (*look_ahead)(Context&, const Operands&) = nullptr;
  // Set when run() tells the cache tracker what it wrote. Otherwise all of each output counts as dirty.
  bool tracks_writes = false;
};

// device/ops/NAME.cpp defines kNameOp.
extern const OpRules kMatmulOp, kAttentionOp, kNormOp, kRopeOp, kBinaryOp, kUnaryOp, kGluOp, kSoftmaxOp,
    kCopyOp, kGetRowsOp, kSetRowsOp, kAddRowsOp, kSumRowsOp, kSortOp, kHadamardOp, kShortConvOp, kDeltaNetOp;

const OpRules& rules_of(wire::Op op);

}  // namespace hexatile::device
