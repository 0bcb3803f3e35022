// Convolutions, pooling and scaling. ggml keeps an image as [width, height, channels, images].
#include "ggml/lowering.h"

namespace hexatile::plugin {
namespace {

using wire::Op;
using wire::Pool;
using wire::Window;

// Windows are unfolded a band of positions at a time, so that they stay in VTCM or in the CPU's cache.
constexpr uint32_t kBandBytes = 1536 * kKiB;
constexpr uint32_t kBandStep = 32;
constexpr uint32_t kMaxBands = 256;

// From the parameters that follow one another as the strides, paddings and dilations of `axes` axes.
Window window_of(const Source& from, size_t axes, size_t used_axes) {
  Window window;
  for (size_t axis = 0; axis < used_axes; ++axis) {
    window.size[axis] = from.src[0].shape[axis];
    window.stride[axis] = from.count(axis);
    window.padding[axis] = from.count(axes + axis);
    window.dilation[axis] = from.count(2 * axes + axis);
  }
  return window;
}

// The second source as wire::Unfold takes it. Its first axes are those that the window slides along.
Operand volumes_of(Lowering& lowering, const Source& from, size_t axes) {
  Operand input = from.src[1];
  if (axes == 3) return input;
  if (input.type != Type::kF32) input = lowering.copy(lowering.temporary(input.shape), input);
  const Shape& shape = input.shape;
  const uint32_t height = axes == 2 ? shape[1] : 1;
  return lowering.contiguous(input).reshaped({shape[0], height, 1, input.rows() / height});
}

// Calls use(windows, first position) for each band.
template <class Use>
void unfold(Lowering& lowering, Operand volumes, const Window& window, uint32_t length, uint32_t positions,
            Use use) {
  if (volumes.type != Type::kF32 || !volumes.has_dense_rows())
    volumes = lowering.copy(lowering.temporary(volumes.shape), volumes);
  const uint32_t fitting =
      std::max(round_down<uint32_t>(kBandBytes / sizeof(float) / length, kBandStep), kBandStep);
  const uint32_t bands = std::min(ceil_div(positions, fitting), kMaxBands);
  const uint32_t each = std::min(round_up(ceil_div(positions, bands), kBandStep), positions);
  Operand band = lowering.temporary({length, each, 1, 1});
  for (uint32_t first = 0; first < positions; first += each) {
    if (positions - first < each) band = lowering.temporary({length, positions - first, 1, 1});
    use(lowering.add(Op::kUnfold, {band, volumes}, wire::Unfold{window, first}), first);
  }
}

Nodes unfold_to_result(const Source& from, const Window& window, size_t axes) {
  Lowering lowering(from);
  const Operand out = as_matrix(from.out, from.out.shape[0]);
  unfold(
      lowering, volumes_of(lowering, from, axes), window, out.shape[0], out.shape[1],
      [&](const Operand& band, uint32_t first) { lowering.copy(out.sliced(1, first, band.shape[1]), band); });
  return std::move(lowering).finish();
}

// `filters` has a window in each row, and `out` is [filters, positions, images]. It is written last, because
// ggml may have given it the memory of the images.
Nodes convolve(Lowering& lowering, const Operand& volumes, const Window& window, const Operand& filters,
               const Operand& out) {
  const Operand products = lowering.temporary({out.shape[0], out.rows(), 1, 1});
  unfold(lowering, volumes, window, filters.shape[0], out.rows(), [&](const Operand& band, uint32_t first) {
    lowering.matmul(products.sliced(1, first, band.shape[1]), filters, band);
  });
  lowering.copy(out, products);
  return std::move(lowering).finish();
}

Nodes direct_convolution(const Source& from, size_t axes, uint32_t filter_count) {
  Lowering lowering(from);
  const Operand kernel = lowering.contiguous(from.src[0]);
  const Shape& shape = from.out.shape;
  const uint32_t positions = shape[0] * shape[1] * (axes == 3 ? shape[2] : 1);
  const uint32_t images = as_matrix(from.out, positions).shape[1] / filter_count;
  return convolve(lowering, volumes_of(lowering, from, axes), window_of(from, axes, axes),
                  as_matrix(kernel, kernel.shape[0] * kernel.rows() / filter_count),
                  swapped(from.out.reshaped({positions, filter_count, images, 1}), 0, 1));
}

size_t im2col_axes(const Source& from) { return from.count(6) == 1 ? 2 : 1; }

// Adds columns [taps, channels, steps] into out [length, channels], each step `stride` after the last. The
// sums have their channels innermost, where the taps of one stride lie side by side.
Nodes overlap_and_add(Lowering& lowering, const Operand& columns, uint32_t stride, uint32_t cropped,
                      const Operand& out) {
  constexpr uint32_t kMaxAdditions = 2048;
  const auto [taps, channels, steps, unused] = columns.shape;
  if (stride == 0 || stride > Window::kMaxStep || ceil_div(taps, stride) > kMaxAdditions)
    return Status::error("the filter is longer than {} strides", kMaxAdditions);
  const Operand terms = lowering.copy(lowering.temporary({channels, taps, steps, 1}), swapped(columns, 0, 1))
                            .reshaped({channels * taps, steps, 1, 1});
  const Operand sums =
      lowering.fill(lowering.temporary({channels * stride, steps + ceil_div(taps, stride), 1, 1}), 0);
  for (uint32_t tap = 0; tap < taps; tap += stride) {
    const uint32_t length = channels * std::min(stride, taps - tap);
    const Operand part = sums.sliced(0, 0, length).sliced(1, tap / stride, steps);
    lowering.binary(wire::Binary::Kind::kAdd, part, part, terms.sliced(0, tap * channels, length));
  }
  lowering.copy(out, swapped(as_matrix(sums, channels).sliced(1, cropped, out.shape[0]), 0, 1));
  return std::move(lowering).finish();
}

Pool pool_of(const Source& from, size_t axes) {
  Pool pool{from.count(0) == GGML_OP_POOL_MAX ? Pool::Kind::kMax : Pool::Kind::kSum};
  for (size_t axis = 0; axis < axes; ++axis) {
    pool.window.size[axis] = from.count(1 + axis);
    pool.window.stride[axis] = from.count(1 + axes + axis);
    pool.window.padding[axis] = from.count(1 + 2 * axes + axis);
    pool.scale /= static_cast<float>(pool.window.size[axis]);
  }
  return pool;
}

}  // namespace

Nodes im2col(const Source& from) {
  return unfold_to_result(from, window_of(from, 2, im2col_axes(from)), im2col_axes(from));
}

Nodes im2col_3d(const Source& from) { return unfold_to_result(from, window_of(from, 3, 3), 3); }

Nodes unfolded_product(const Source& from, bool windows_are_weights) {
  Lowering lowering(from);
  return convolve(lowering, volumes_of(lowering, from, im2col_axes(from)),
                  window_of(from, 2, im2col_axes(from)), from.src[2],
                  windows_are_weights ? swapped(from.out, 0, 1) : from.out);
}

Nodes convolution_2d(const Source& from) { return direct_convolution(from, 2, from.out.shape[2]); }
Nodes convolution_3d(const Source& from) { return direct_convolution(from, 3, from.count(11)); }

Nodes depthwise_convolution(const Source& from) {
  return one(Op::kPool, {from.out, from.src[1], swapped(from.src[0], 2, 3)},
             Pool{Pool::Kind::kSum, window_of(from, 2, 2)});
}

Nodes col2im(const Source& from) {
  Lowering lowering(from);
  const Shape& shape = from.src[0].shape;
  const uint32_t channels = from.out.shape[1];
  return overlap_and_add(lowering, from.src[0].reshaped({shape[0] / channels, channels, shape[1], 1}),
                         from.count(0), from.count(2), from.out);
}

Nodes transposed_convolution(const Source& from) {
  Lowering lowering(from);
  const auto [taps, channels, inputs, unused] = from.src[0].shape;
  const uint32_t steps = from.src[1].shape[0];
  const Operand filters = swapped(as_matrix(lowering.contiguous(from.src[0]), taps * channels), 0, 1);
  const Operand columns = lowering.matmul(lowering.temporary({taps * channels, steps, 1, 1}), filters,
                                          swapped(from.src[1], 0, 1));
  return overlap_and_add(lowering, columns.reshaped({taps, channels, steps, 1}), from.count(0), 0, from.out);
}

// Unlike in two dimensions, a mean leaves out the padding.
Nodes pool_1d(const Source& from) {
  Lowering lowering(from);
  const Pool pool = pool_of(from, 1);
  lowering.add(Op::kPool, {from.out, from.src[0]}, pool);
  if (pool.kind == Pool::Kind::kSum && pool.window.padding[0] != 0) {
    const Operand ones = lowering.fill(lowering.temporary({from.src[0].shape[0], 1, 1, 1}), 1);
    const Operand inside =
        lowering.add(Op::kPool, {lowering.temporary({from.out.shape[0], 1, 1, 1}), ones}, pool);
    lowering.unary(inside, inside, {wire::Unary::Kind::kClamp, pool.scale, 1});
    lowering.binary(wire::Binary::Kind::kDivide, from.out, from.out, inside);
  }
  return std::move(lowering).finish();
}

Nodes pool_2d(const Source& from) { return one(Op::kPool, {from.out, from.src[0]}, pool_of(from, 2)); }

// The filters are separable, so each axis is resampled in turn.
Nodes upscale(const Source& from) {
  using Filter = wire::Resample::Filter;
  constexpr uint32_t kModeBits = 0xFF;
  const uint32_t mode = from.count(0) & kModeBits;
  const uint32_t flags = from.count(0) & ~kModeBits;
  if (mode > GGML_SCALE_MODE_BICUBIC ||
      (flags & ~(GGML_SCALE_FLAG_ALIGN_CORNERS | GGML_SCALE_FLAG_ANTIALIAS)) != 0)
    return Status::error("scaling mode {} has no kernel", from.count(0));
  const Filter smooth = (flags & GGML_SCALE_FLAG_ANTIALIAS) != 0
                            ? Filter::kAntialiased
                            : std::array{Filter::kNearest, Filter::kLinear, Filter::kCubic}[mode];
  Lowering lowering(from);
  Operand image = from.src[0];
  for (size_t axis = 0; axis < 4; ++axis) {
    const auto before = static_cast<float>(image.shape[axis]);
    const auto after = static_cast<float>(from.out.shape[axis]);
    if (before == after) continue;
    const bool aligns = axis < 2 && (flags & GGML_SCALE_FLAG_ALIGN_CORNERS) != 0;
    const Filter filter = axis < 2 ? smooth : Filter::kNearest;
    const wire::Resample resample{
        filter, aligns && before > 1 && after > 1 ? (after - 1) / (before - 1) : after / before,
        aligns || filter == Filter::kNearest ? 0 : 0.5F};
    const Operand rows = swapped(image, axis, 1);
    const Operand scaled =
        lowering.temporary({rows.shape[0], from.out.shape[axis], rows.shape[2], rows.shape[3]});
    image = swapped(lowering.add(Op::kResample, {scaled, rows}, resample), axis, 1);
  }
  lowering.copy(from.out, image);
  return std::move(lowering).finish();
}

// Each group is one row. The last may have fewer channels.
Nodes group_norm(const Source& from) {
  if (from.count(0) == 0 || !from.out.is_contiguous())
    return Status::error("this layout of groups has no kernel");
  Lowering lowering(from);
  const Operand input = lowering.contiguous(from.src[0]);
  const auto [width, height, channels, images] = input.shape;
  const uint32_t each = ceil_div(channels, from.count(0));
  const auto normalise = [&](uint32_t first, uint32_t size, uint32_t groups) {
    const auto rows = [&](const Operand& whole) {
      Operand part =
          whole.reshaped({whole.shape[0] * whole.shape[1] * size, groups, 1, 1}, first * whole.stride[2]);
      part.shape[3] = whole.shape[3];
      part.stride[3] = whole.stride[3];
      return part;
    };
    if (size != 0)
      lowering.add(Op::kNorm, {rows(from.out), rows(input)},
                   wire::Norm{wire::Norm::Kind::kLayer, from.real(1)});
  };
  normalise(0, each, channels / each);
  normalise(round_down(channels, each), channels % each, 1);
  return std::move(lowering).finish();
}

}  // namespace hexatile::plugin
