#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "device/context.h"
#include "device/op.h"
#include "kernels/rows.h"

// What the ops that work row by row have in common. They use plain loads and stores. On the NPU, large
// tensors reach them a tile at a time, as steps of a chain.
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
// there is too little work to be worth waking the threads. A CPU's cores differ, so they claim smaller
// chunks.
template <class Body>
void parallel_for(Context& context, uint32_t count, uint32_t values_each, Body&& body) {
  constexpr uint32_t kMinParallelValues = 8192;
  constexpr uint64_t kValuesPerItem = 16;  // what starting on an item costs
  if (count == 1 || context.is_parallel() ||
      uint64_t{count} * (values_each + kValuesPerItem) < kMinParallelValues) {
    return body(Interval{0, count});
  }
  const uint32_t threads = context.threads();
  const uint64_t most =
      context.target().is_npu() ? 1 : uint64_t{count} * values_each / (2 * kMinParallelValues);
  const uint32_t chunks = std::max<uint32_t>(threads, std::min<uint64_t>({most, count, 16 * threads}));
  uint32_t next = threads;
  context.parallel([&](const Worker& worker) {
    for (uint32_t chunk = worker.index; chunk < chunks;
         chunk = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) {
      body(share_of(count, chunk, chunks));
      if (chunks == threads) break;
    }
  });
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
      if (prefetching && row + 1 < rows.end && *input && input->in_dram()) {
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

inline constexpr uint32_t kRunValues = 16384;

// Calls body(RowIndex, count) for all rows of `shape`, in runs within which dimension 1 alone advances. Where
// all `views` allow it, a run goes on into dimension 2. The first view is the output, and a view of one row
// repeats.
template <class Body>
void for_each_run(Context& context, std::array<uint32_t, 4> shape, std::initializer_list<const View*> views,
                  Body&& body) {
  const auto is_even = [&](const View* view) {
    return !*view || view->rows() == 1 ||
           (view->shape[1] == shape[1] && view->shape[2] == shape[2] &&
            (shape[1] == 1 || view->stride[2] == view->stride[1] * shape[1]));
  };
  const auto is_cached = [](const View* view) { return *view && view->in_dram() && view->rows() != 1; };
  const uint32_t longest = std::ranges::all_of(views, is_even) ? shape[1] * shape[2] : shape[1];
  const bool prefetches = context.target().is_npu() && std::ranges::any_of(views, is_cached);
  const uint32_t step = shape[0] * longest <= kRunValues ? longest : std::max(kRunValues / shape[0], 1U);
  parallel_for(context, shape[1] * shape[2] * shape[3], shape[0], [&](Interval rows) {
    for (uint32_t row = rows.begin, count = 0; row < rows.end; row += count) {
      const RowIndex at = RowIndex::of(row, shape);
      count = std::min(
          {step, rows.end - row, longest - (longest == shape[1] ? at.i1 : at.i2 * shape[1] + at.i1)});
      for (const View* view : views) {
        if (prefetches && view != *views.begin() && is_cached(view))
          platform::prefetch(repeated_row<std::byte>(*view, at),
                             std::min(view->bytes_per_row() * count,
                                      view->extent() - static_cast<uint32_t>(
                                                           repeated_row<std::byte>(*view, at) - view->data)));
      }
      body(at, count);
      if (row + count < rows.end && row / 64 != (row + count) / 64) context.report_progress();
    }
  });
}

// The floats between the rows of a run.
inline uint32_t run_stride(const View& view) {
  return view.rows() == 1 ? 0 : view.stride[view.shape[1] == 1 ? 2 : 1] / sizeof(float);
}

inline kernels::RowBatch batch_of(const View& input, const View& out, const RowIndex& at, uint32_t rows) {
  return {row_at(input, at), row_at(out, at), input.shape[0], rows, run_stride(input), run_stride(out)};
}

// For ops that work value by value on views of one shape, the first of which is the output: calls
// body(RowIndex, values) for runs of values that are adjacent in all of them.
template <class Body>
void for_each_span(Context& context, std::initializer_list<const View*> views, Body&& body) {
  const std::array<uint32_t, 4>& shape = (*views.begin())->shape;
  const bool is_packed = std::ranges::all_of(
      views, [&](const View* view) { return view->stride[shape[1] == 1 ? 2 : 1] == view->bytes_per_row(); });
  for_each_run(context, shape, views, [&](RowIndex at, uint32_t rows) {
    if (is_packed) return body(at, rows * shape[0]);
    for (; rows != 0; --rows, at.advance(shape)) body(at, shape[0]);
  });
}

// The floats that an op keeps on its stack at a time. The count is a multiple of every type's block size.
inline constexpr uint32_t kChunkValues = 1024;
struct alignas(kVectorBytes) Chunk : std::array<float, kChunkValues> {};

inline void fill(const kernels::RowKernels& kernels, float value, uint32_t count, float* out) {
  kernels.unary({wire::Unary::Kind::kFill, value}, out, count, out);
}

// Whether convert_row takes one type to the other.
bool can_convert(Type from, Type to);
// Converts `count` values that are adjacent in memory.
void convert_row(const kernels::RowKernels& kernels, Type from, const std::byte* source, uint32_t count,
                 Type to, std::byte* destination);

}  // namespace hexatile::device
