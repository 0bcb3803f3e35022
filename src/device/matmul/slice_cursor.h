#pragma once

#include <algorithm>
#include <array>

#include "device/matmul/schedule.h"

namespace hexatile::device {

// For the CPU engine: steps through the slices of a projection's panels in the order of their use. Threads
// divide the work in units: a unit is one panel, or with a GLU the same panel of both matrices.
class SliceCursor {
 public:
  SliceCursor(const Projection& projection, const VectorTiling& tiling) : projection_(projection) {
    for (uint32_t i = 0; i < projection.count; ++i) {
      slice_inputs_[i] = slice_inputs_for(projection.matrices[i].type, projection.inputs, tiling.slot_bytes);
      if (i == 0 || !projection.glu) units_ += panels(i);
    }
  }

  uint32_t units() const { return units_; }

  // Moves to the first slice of these units, and returns how many slices they have.
  uint32_t seek(Interval units) {
    uint32_t slices = 0;
    for (uint32_t i = 0, first_unit = 0; i < projection_.count; ++i) {
      const uint32_t begin = std::max(units.begin, first_unit);
      const uint32_t end = std::min(units.end, first_unit + panels(i));
      if (begin < end) {
        if (slices == 0) position_ = {i, (begin - first_unit) * tiles::kPanelRows, 0};
        slices += (end - begin) * ceil_div(projection_.inputs, slice_inputs_[i]);
      }
      if (!projection_.glu) first_unit += panels(i);
    }
    return slices;
  }

  void advance() {
    position_.first_input += slice_inputs_[matrix()];
    if (position_.first_input < projection_.inputs) return;
    position_.first_input = 0;
    if (projection_.glu) {
      position_.matrix ^= 1;
      if (matrix() == 0) position_.first_row += tiles::kPanelRows;
    } else if (position_.first_row + tiles::kPanelRows < projection_.matrices[matrix()].rows) {
      position_.first_row += tiles::kPanelRows;
    } else {
      position_ = {matrix() + 1, 0, 0};
    }
  }

  uint32_t matrix() const { return position_.matrix; }
  Type type() const { return projection_.matrices[matrix()].type; }
  uint32_t first_row() const { return position_.first_row; }
  uint32_t rows() const {
    return std::min(tiles::kPanelRows, projection_.matrices[matrix()].rows - first_row());
  }
  uint32_t first_input() const { return position_.first_input; }
  uint32_t inputs() const { return std::min(slice_inputs_[matrix()], projection_.inputs - first_input()); }
  bool tiled() const { return first_row() < projection_.matrices[matrix()].tiled_rows; }

  const std::byte* panel() const {
    const Projection::Data& data = projection_.data[matrix()];
    return data.weights + size_t{first_row()} * data.weight_stride;
  }

 private:
  uint32_t panels(uint32_t index) const {
    return ceil_div(projection_.matrices[index].rows, tiles::kPanelRows);
  }

  const Projection& projection_;
  std::array<uint32_t, wire::Matmul::kMaxMatrices> slice_inputs_{};
  uint32_t units_ = 0;
  struct Position {
    uint32_t matrix = 0;
    uint32_t first_row = 0;
    uint32_t first_input = 0;
  } position_;
};

}  // namespace hexatile::device
