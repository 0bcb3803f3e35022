#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "device/matmul/operands.h"

// The order in which the NPU takes a matmul's weights. The threads' streams and the kernels each walk it.
namespace hexatile::device {

// Tokens of one projection that share a pass over its weights.
struct TokenChunk {
  uint32_t member = 0;
  Interval tokens;        // empty past the last
  uint32_t position = 0;  // how many tokens earlier chunks have

  explicit operator bool() const { return tokens.size() != 0; }
};

// Some inputs of one panel. Under a GLU, each panel of the gate is followed by the same panel of the other
// matrix.
struct Slice {
  TokenChunk chunk;
  uint32_t matrix = 0;
  uint32_t first_row = 0;
  uint32_t first_input = 0;
  uint32_t thread = 0;  // that fetches it

  explicit operator bool() const { return bool{chunk}; }
  bool starts_chunk() const { return (matrix | first_row | first_input) == 0; }
};

class Schedule {
 public:
  Schedule(const Context& context, const Operands& operands);

  const ProjectionSeries& series() const { return series_; }
  const ProjectionShape& shape() const { return shape_; }

  TokenChunk next(const TokenChunk& chunk) const;
  Slice first_slice(uint32_t thread) const { return {.chunk = next({}), .thread = thread}; }
  // Threads take slices in turn for HMX, and whole panels for HVX, where a GLU's two count as one.
  void advance(Slice& slice) const;
  // Advances until the slice is this thread's, or past the last.
  void seek(Slice& slice, uint32_t thread) const;

  Type type(const Slice& slice) const { return shape_.matrices[slice.matrix].type; }
  uint32_t rows(const Slice& slice) const {
    return std::min(tiles::kPanelRows, shape_.matrices[slice.matrix].rows - slice.first_row);
  }
  uint32_t inputs(const Slice& slice) const {
    return std::min(slice_inputs_[slice.matrix], shape_.inputs - slice.first_input);
  }
  bool ends_panel(const Slice& slice) const {
    return slice.first_input + slice_inputs_[slice.matrix] >= shape_.inputs;
  }
  bool is_tiled(const Slice& slice) const {
    return slice.first_row < shape_.matrices[slice.matrix].tiled_rows;
  }

  Block block(const Slice& slice) const;
  // Calls use(std::byte*) with a slice of this thread's: from its stream, or if it is not tiled, packed at
  // `packed`.
  template <class Use>
  void with_weights(const Slice& slice, Stream& stream, std::byte* packed, Use use) const {
    if (!is_tiled(slice)) pack(slice, packed);
    use(is_tiled(slice) ? stream.take() : packed);
    if (is_tiled(slice)) stream.release();
  }

 private:
  void next_panel(Slice& slice) const;
  const std::byte* panel(const Slice& slice) const;
  void pack(const Slice& slice, std::byte* packed) const;

  ProjectionSeries series_;
  ProjectionShape shape_;
  std::array<uint32_t, wire::Matmul::kMaxMatrices> slice_inputs_{};
  uint32_t chunk_tokens_;
  uint32_t threads_;
  bool by_panels_;
};

[[gnu::always_inline]] inline void Schedule::next_panel(Slice& slice) const {
  if (++slice.thread == threads_) slice.thread = 0;
  slice.first_input = 0;
  slice.first_row += tiles::kPanelRows;
  if (shape_.glu) slice.matrix = 0;
  if (slice.first_row < shape_.matrices[slice.matrix].rows) return;
  slice.first_row = 0;
  if (!shape_.glu && ++slice.matrix < shape_.count) return;
  slice.matrix = 0;
  slice.chunk = next(slice.chunk);
}

[[gnu::always_inline]] inline void Schedule::advance(Slice& slice) const {
  if (!ends_panel(slice)) {
    slice.first_input += slice_inputs_[slice.matrix];
  } else if (shape_.glu && slice.matrix == 0) {
    slice.matrix = 1;
    slice.first_input = 0;
  } else {
    return next_panel(slice);
  }
  if (!by_panels_ && ++slice.thread == threads_) slice.thread = 0;
}

[[gnu::always_inline]] inline void Schedule::seek(Slice& slice, uint32_t thread) const {
  while (slice && slice.thread != thread) by_panels_ ? next_panel(slice) : advance(slice);
}

// The inputs of nearly equal slices that each fit this many bytes.
uint32_t slice_inputs_for(Type type, uint32_t inputs, uint32_t bytes);

void open_weight_stream(Context& context, const Operands& operands, Stream& stream);

}  // namespace hexatile::device
