#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "device/context.h"
#include "device/op.h"
#include "kernels/rows.h"

// What the ops that work row by row have in common. They read and write through the cache: their tensors are
// small, or are needed again at once.
namespace hexatile::device {

// A row's indices in dimensions 1, 2 and 3.
struct RowIndex {
  uint32_t i1 = 0;
  uint32_t i2 = 0;
  uint32_t i3 = 0;

  static RowIndex of(uint32_t row, const std::array<uint32_t, 4>& shape) {
    if (row < shape[1]) return {row, 0, 0};
    const uint32_t matrix = row / shape[1];
    return {row - matrix * shape[1], matrix % shape[2], matrix / shape[2]};
  }

  void advance(const std::array<uint32_t, 4>& shape) {
    if (++i1 < shape[1]) return;
    i1 = 0;
    if (++i2 < shape[2]) return;
    i2 = 0;
    ++i3;
  }
};

// index % size. The DSP has no divide instruction, so the two common cases avoid one.
inline uint32_t wrap(uint32_t index, uint32_t size) {
  return index < size ? index : size == 1 ? 0 : index % size;
}

template <class T = float>
T* row_at(const View& view, const RowIndex& at) {
  return view.row<T>(at.i1, at.i2, at.i3);
}

// The row of a smaller tensor that repeats to this index, or null if the tensor is absent.
template <class T = float>
T* repeated_row(const View& view, const RowIndex& at) {
  if (!view) return nullptr;
  return view.row<T>(wrap(at.i1, view.shape[1]), wrap(at.i2, view.shape[2]), wrap(at.i3, view.shape[3]));
}

inline bool repeats_to(const View& small, const View& large) {
  for (uint32_t axis = 0; axis < 4; ++axis) {
    if (large.shape[axis] % small.shape[axis] != 0) return false;
  }
  return true;
}

// Whether both are F32 rows of one shape.
inline bool are_matching_f32(const View& a, const View& b) {
  return a.is(Type::kF32) && b.is(Type::kF32) && a.shape == b.shape;
}

// Calls body(Interval) with each thread's share of `count` items, or once with all of them when
// there is too little work to be worth waking the threads.
template <class Body>
void parallel_for(Context& context, uint32_t count, uint32_t values_each, Body&& body) {
  constexpr uint32_t kMinParallelValues = 8192;
  if (count == 1 || uint64_t{count} * values_each < kMinParallelValues) {
    return body(Interval{0, count});
  }
  context.parallel([&](const Worker& worker) { body(share_of(count, worker.index, context.threads())); });
}

// Calls body(RowIndex) for some rows of `shape`. On the NPU it prefetches the next rows of `inputs`, which
// have those rows too.
template <class Body>
void visit_rows(Context& context, const std::array<uint32_t, 4>& shape, Interval rows,
                std::initializer_list<const View*> inputs, Body&& body) {
  const bool prefetching = context.target().is_npu();
  RowIndex at = RowIndex::of(rows.begin, shape);
  for (uint32_t row = rows.begin; row < rows.end; ++row) {
    RowIndex next = at;
    next.advance(shape);
    for (const View* input : inputs) {
      if (prefetching && row + 1 < rows.end && *input) {
        platform::prefetch(row_at<std::byte>(*input, next), input->bytes_per_row());
      }
    }
    body(at);
    if (row % 64 == 63) context.report_progress();
    at = next;
  }
}

// The same for all rows, in parallel if there are enough.
template <class Body>
void for_each_row(Context& context, const std::array<uint32_t, 4>& shape,
                  std::initializer_list<const View*> inputs, Body&& body) {
  parallel_for(context, shape[1] * shape[2] * shape[3], shape[0],
               [&](Interval rows) { visit_rows(context, shape, rows, inputs, body); });
}

// The floats that an op keeps on its stack at a time. The count is a multiple of every type's block size.
inline constexpr uint32_t kChunkValues = 1024;
struct alignas(kVectorBytes) Chunk : std::array<float, kChunkValues> {};

// Whether convert_row takes one type to the other.
bool can_convert(Type from, Type to);
// Converts `count` values that are adjacent in memory.
void convert_row(const kernels::RowKernels& kernels, Type from, const std::byte* source, uint32_t count,
                 Type to, std::byte* destination);

}  // namespace hexatile::device
