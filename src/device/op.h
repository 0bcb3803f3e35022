#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "device/layout.h"
#include "device/target.h"
#include "tiles/tiles.h"
#include "wire/program.h"

namespace hexatile::device {

class Context;
class Stream;

// A tensor with its address, which is null while planning and validating. An absent one is all zeros.
struct View : wire::Tensor {
  std::byte* data;

  explicit operator bool() const { return shape[0] != 0; }
  bool tiled() const { return (flags & wire::kTiled) != 0; }
  uint32_t extent() const { return static_cast<uint32_t>(wire::extent(*this)); }
  // Whether it is present and consists of dense, untiled rows of this type.
  bool is(Type wanted) const { return *this && type == wanted && has_dense_rows() && !tiled(); }
  bool overlaps(const View& other) const {
    return *this && other && buffer == other.buffer && buffer != wire::kFusedBuffer &&
           offset < other.offset + other.extent() && other.offset < offset + extent();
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

struct Step;

struct Operands {
  std::array<View, wire::kSlots> views;
  wire::Params params;
  wire::Epilogue epilogue;
  wire::Kernel kernel;
  wire::Tuning tuning;
  const Step* steps = nullptr;
  std::array<uint8_t, wire::kChains> chain_steps{};

  const View& operator[](uint32_t slot) const { return views[slot]; }
  std::span<const Step> chain(uint32_t index) const;
};

struct Step {
  wire::Op op;
  Operands operands;
};

inline std::span<const Step> Operands::chain(uint32_t index) const {
  uint32_t first = 0;
  for (uint32_t i = 0; i < index; ++i) first += chain_steps[i];
  return {steps + first, chain_steps[index]};
}

// Whether an op can be a step of a command, and in what parts it can then be run.
enum class Separable : uint8_t { kNo, kByRows, kByValues };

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

  // Optional, for the NPU. Opens one thread's stream of this command's blocks: see device/stream.h. The
  // operands last as long as the cursor. It is called no earlier than `streamed_slots`, a bit mask, hold
  // their final contents.
  void (*open_stream)(Context&, const Operands&, Stream&) = nullptr;
  uint32_t streamed_slots = 0;

  Separable separable = Separable::kNo;

  // Set when run() tells the cache tracker what it wrote, or read, through the cache. Otherwise all of each
  // output counts as dirty, and all of each input as cached.
  bool tracks_writes = false;
  bool tracks_reads = false;
};

#define HEXATILE_DECLARE_OP(name) extern const OpRules k##name##Op;
HEXATILE_OPS(HEXATILE_DECLARE_OP)

const OpRules& rules_of(wire::Op op);

}  // namespace hexatile::device
