#pragma once

#include "device/ops/rows.h"

// What the ops with a sliding window share. They work on runs of positions along the width.
namespace hexatile::device {

class SlidingWindow {
 public:
  // The values of one of the input's rows that a run covers.
  static constexpr uint32_t kLineValues = 2 * wire::Window::kMaxSpan;
  struct alignas(kVectorBytes) Line : std::array<float, kLineValues> {};

  SlidingWindow(const wire::Window& window, const View& input) : window_(window), input_(input) {}

  // Why the input or the window is invalid, or null. The functions below need both to be valid.
  const char* check() const {
    if (!input_.is(Type::kF32)) return "the input must be F32 rows";
    for (uint32_t axis = 0; axis < 3; ++axis) {
      const auto steps = {window_.size[axis], window_.stride[axis], window_.dilation[axis],
                          window_.padding[axis] + 1};
      if (std::min(steps) == 0 || std::max(steps) > wire::Window::kMaxStep ||
          window_.span(axis) > wire::Window::kMaxSpan)
        return "windows are limited to a span of 1024 values, and steps of 65536";
      if (input_.shape[axis] > kGiB) return "the input is too long";
    }
    return nullptr;
  }

  // As in ggml, an input that is shorter than the window by less than a stride still has one position.
  uint32_t positions(uint32_t axis) const {
    const auto room =
        static_cast<int32_t>(input_.shape[axis] + 2 * window_.padding[axis] - window_.span(axis));
    return std::max(room / static_cast<int32_t>(window_.stride[axis]) + 1, 0);
  }
  uint32_t longest_run() const { return (kLineValues - window_.span(0)) / window_.stride[0] + 1; }

  // The input's index under one of the window's taps. In the padding it is not below the input's size.
  uint32_t index(uint32_t axis, uint32_t position, uint32_t tap) const {
    return position * window_.stride[axis] + tap * window_.dilation[axis] - window_.padding[axis];
  }

  // What a run of positions covers of a row, or of a row of padding if that is null. It is in `line` only if
  // it needs padding.
  const float* covered(Context& context, const float* row, Interval run, float padding, Line& line) const {
    const kernels::RowKernels& kernels = *context.kernels().rows;
    const auto begin = static_cast<int32_t>(index(0, run.begin, 0));
    const auto length = static_cast<int32_t>((run.size() - 1) * window_.stride[0] + window_.span(0));
    const int32_t first = std::max(begin, 0);
    const int32_t inside = row == nullptr ? 0 : std::min<int32_t>(begin + length, input_.shape[0]) - first;
    if (inside == length) return row + begin;
    fill(kernels, padding, length, line.data());
    if (inside > 0) kernels.decimate(row + first, 1, inside, &line[first - begin]);
    return line.data();
  }

 private:
  const wire::Window& window_;
  const View& input_;
};

}  // namespace hexatile::device
