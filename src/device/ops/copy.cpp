#include <bit>
#include <optional>
#include <utility>

#include "device/ops/rows.h"
#include "device/ops/transpose.h"
#include "kernels/recurrent.h"

namespace hexatile::device {
namespace {

using wire::OneInput;

// A smaller copy goes through the cache, where the next op finds its result.
constexpr uint32_t kMinDmaBytes = 256 * kKiB;
constexpr uint32_t kMinDmaRowBytes = 512;

uint32_t value_count(const View& view) { return view.shape[0] * view.rows(); }

// The longest run of values that never crosses a row of either tensor: the GCD of their row lengths.
uint32_t run_length(const View& a, const View& b) {
  uint32_t length = a.shape[0];
  for (uint32_t rest = b.shape[0]; rest != 0;) length = std::exchange(rest, length % rest);
  return length;
}

const char* check(const Operands& operands) {
  const View& out = operands[OneInput::kOut];
  const View& input = operands[OneInput::kInput];
  if (!out || !input || input.tiled()) return "it takes an untiled input and an output";
  if (value_count(out) != value_count(input)) return "input and output differ in size";
  if (!can_convert(input.type, out.type)) return "no conversion between these types";
  for (const View* view : {&out, &input}) {
    if (is_quantised(view->type) &&
        (!view->has_dense_rows() || run_length(out, input) % info(view->type).block_values != 0)) {
      return "it would split a quantised block";
    }
  }
  return nullptr;
}

// Steps through a tensor's values in order.
class Cursor {
 public:
  Cursor(const View& view, uint32_t value)
      : view_(view), at_(RowIndex::of(value / view.shape[0], view.shape)), column_(value % view.shape[0]) {}

  std::byte* address() const {
    return row_at<std::byte>(view_, at_) +
           (column_ >> std::countr_zero(info(view_.type).block_values)) * view_.stride[0];
  }
  void advance(uint32_t values) {
    column_ += values;
    if (column_ < view_.shape[0]) return;
    column_ = 0;
    at_.advance(view_.shape);
  }

 private:
  const View& view_;
  RowIndex at_;
  uint32_t column_;
};

template <size_t Bytes>
void move_each(const std::byte* from, uint32_t from_stride, uint32_t count, std::byte* to,
               uint32_t to_stride) {
  for (uint32_t i = 0; i < count; ++i) {
    __builtin_memmove(__builtin_assume_aligned(to + i * to_stride, Bytes),
                      __builtin_assume_aligned(from + i * from_stride, Bytes), Bytes);
  }
}

void move_strided(Type type, const std::byte* from, uint32_t from_stride, uint32_t count, std::byte* to,
                  uint32_t to_stride) {
  const uint32_t bytes = info(type).block_bytes;
  (bytes == 2   ? move_each<2>
   : bytes == 4 ? move_each<4>
                : move_each<8>)(from, from_stride, count, to, to_stride);
}

// Copies at most kChunkValues values, when the input's or the output's are not adjacent in memory.
void copy_strided(const kernels::RowKernels& kernels, const View& input, const std::byte* from,
                  uint32_t count, const View& out, std::byte* to) {
  if (input.type == out.type)
    return move_strided(input.type, from, input.stride[0], count, to, out.stride[0]);
  Chunk gathered;
  Chunk converted;
  if (!input.has_dense_rows()) {
    auto* dense = reinterpret_cast<std::byte*>(gathered.data());
    move_strided(input.type, from, input.stride[0], count, dense, info(input.type).block_bytes);
    from = dense;
  }
  if (out.has_dense_rows()) return convert_row(kernels, input.type, from, count, out.type, to);
  auto* dense = reinterpret_cast<std::byte*>(converted.data());
  convert_row(kernels, input.type, from, count, out.type, dense);
  move_strided(out.type, dense, info(out.type).block_bytes, count, to, out.stride[0]);
}

// Whether the bytes stay as they are, in rows that are long enough for DMA's full rate.
bool suits_dma(const View& input, const View& out) {
  const bool has_long_rows =
      input.shape == out.shape && input.has_dense_rows() && out.bytes_per_row() >= kMinDmaRowBytes;
  return input.type == out.type && out.extent() >= kMinDmaBytes && out.is_contiguous() &&
         !out.overlaps(input) && (input.is_contiguous() || has_long_rows);
}

void copy_by_dma(Context& context, const View& input, const View& out) {
  constexpr uint32_t kStepBytes = kMiB;
  context.cache().before_dma_read(input.data, input.extent());
  context.cache().before_dma_write(out.data, out.extent());
  const bool is_flat = input.is_contiguous();
  const uint32_t length = is_flat ? kStepBytes : out.bytes_per_row();
  context.parallel([&](Worker& worker) {
    const Interval rows = share_of(ceil_div(out.extent(), length), worker.index, context.threads());
    for (uint32_t row = rows.begin, count = 0; row < rows.end; row += count, context.report_progress()) {
      const RowIndex at = RowIndex::of(row, out.shape);
      count = is_flat ? 1 : std::min({rows.end - row, out.shape[1] - at.i1, ceil_div(kStepBytes, length)});
      const std::byte* from = is_flat ? input.data + row * length : row_at<std::byte>(input, at);
      worker.dma.wait(
          worker.dma.push({out.data + row * length, from, std::min(length, out.extent() - row * length),
                           count, length, input.stride[1]}));
    }
  });
  context.counters().dma_read_bytes += out.extent();
  context.counters().dma_written_bytes += out.extent();
}

bool moves_words(const View& input, const View& out) {
  return input.type == out.type && info(out.type).block_bytes == sizeof(float) && input.shape == out.shape;
}

// The copy as a transposition, if the input's values are adjacent along one axis and the output's along
// another.
std::optional<Transpose> as_transpose(const Operands& operands) {
  Transpose job{operands[OneInput::kInput], operands[OneInput::kOut]};
  if (!moves_words(job.from, job.to) || (job.from.has_dense_rows() && job.to.has_dense_rows()))
    return std::nullopt;
  const auto swap_axes = [](View& view, uint32_t a, uint32_t b) {
    std::swap(view.shape[a], view.shape[b]);
    std::swap(view.stride[a], view.stride[b]);
  };
  // Makes the view's dense axis its axis `wanted`, in both views.
  const auto find_dense = [&](const View& view, uint32_t wanted) {
    uint32_t axis = wanted;
    while (axis < 4 && (view.stride[axis] != sizeof(float) || view.shape[axis] == 1)) ++axis;
    if (axis == 4) return false;
    swap_axes(job.from, axis, wanted);
    swap_axes(job.to, axis, wanted);
    return true;
  };
  if (!find_dense(job.from, 0) || !find_dense(job.to, 1)) return std::nullopt;
  swap_axes(job.to, 0, 1);
  return job;
}

Footprint footprint(const Operands& operands, const Target& target) {
  if (operands.kernel != wire::Kernel::kVector) return kNeverFits;
  const std::optional<Transpose> transpose = as_transpose(operands);
  return transpose ? transpose->footprint(target) : Footprint{};
}

// For many rows that are each shorter than a vector, such as a convolution's state.
void copy_short_rows(Context& context, const View& input, const View& out) {
  parallel_for(context, out.shape[1], kVectorBytes / sizeof(float), [&](Interval rows) {
    for (uint32_t matrix = 0; matrix < out.shape[2] * out.shape[3]; ++matrix) {
      const RowIndex at = {rows.begin, matrix % out.shape[2], matrix / out.shape[2]};
      context.kernels().recurrent->copy_rows({row_at<std::byte>(input, at), input.stride[1]},
                                             {row_at<std::byte>(out, at), out.stride[1]}, rows.size(),
                                             out.shape[0]);
      context.report_progress();
    }
  });
  context.cache().wrote(out.data, out.extent());
}

void run(Context& context, const Operands& operands) {
  const View& out = operands[OneInput::kOut];
  const View& input = operands[OneInput::kInput];
  if (const std::optional<Transpose> transpose = as_transpose(operands); transpose && !context.is_parallel())
    return transpose->run(context);
  if (moves_words(input, out) && input.has_dense_rows() && out.has_dense_rows() &&
      out.bytes_per_row() < kVectorBytes && out.shape[1] >= 32)
    return copy_short_rows(context, input, out);
  if (context.target().is_npu() && !context.is_parallel() && suits_dma(input, out))
    return copy_by_dma(context, input, out);

  const kernels::RowKernels& kernels = *context.kernels().rows;
  if (input.shape == out.shape && input.has_dense_rows() && out.has_dense_rows()) {
    for_each_span(context, {&out, &input}, [&](const RowIndex& at, uint32_t count) {
      convert_row(kernels, input.type, row_at<std::byte>(input, at), count, out.type,
                  row_at<std::byte>(out, at));
    });
    return context.cache().wrote(out.data, out.extent());
  }
  const bool dense = input.has_dense_rows() && out.has_dense_rows();
  const uint32_t length = run_length(out, input);
  parallel_for(context, value_count(out) / length, length, [&](Interval runs) {
    Cursor from(input, runs.begin * length);
    Cursor to(out, runs.begin * length);
    for (uint32_t index = runs.begin; index < runs.end; ++index) {
      for (uint32_t left = length; left != 0;) {
        const uint32_t count = dense ? left : std::min(left, kChunkValues);
        if (dense) {
          convert_row(kernels, input.type, from.address(), count, out.type, to.address());
        } else {
          copy_strided(kernels, input, from.address(), count, out, to.address());
        }
        from.advance(count);
        to.advance(count);
        left -= count;
      }
      if (index % 64 == 63) context.report_progress();
    }
  });
  context.cache().wrote(out.data, out.extent());
}

}  // namespace

const OpRules kCopyOp = {.name = "copy",
                         .check = check,
                         .run = run,
                         .footprint = footprint,
                         .separable = Separable::kByValues,
                         .tracks_writes = true};

}  // namespace hexatile::device
