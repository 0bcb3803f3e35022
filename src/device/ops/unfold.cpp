#include "device/ops/window.h"
#include "kernels/recurrent.h"

namespace hexatile::device {
namespace {

using kernels::FloatRows;
using wire::Unfold;
using Shape = std::array<uint32_t, 4>;

constexpr uint32_t kRunPositions = 128;
constexpr uint32_t kTileTaps = 32;
// A window's row of this many adjacent taps is worth a vector of its own.
constexpr uint32_t kMinCopiedTaps = 8;

uint32_t taps_of(const wire::Window& window) { return window.size[0] * window.size[1] * window.size[2]; }

const char* check(const Operands& operands) {
  const auto unfold = operands.params.as<Unfold>();
  const View& out = operands[Unfold::kOut];
  const View& input = operands[Unfold::kInput];
  const SlidingWindow window(unfold.window, input);
  if (const char* reason = window.check()) return reason;
  const uint32_t channels = out.shape[0] / taps_of(unfold.window);
  if (!out.is(Type::kF32) || out.rows() != out.shape[1] || channels == 0 ||
      channels * taps_of(unfold.window) != out.shape[0] || input.shape[3] % channels != 0) {
    return "the output must be an F32 matrix with a window in each row";
  }
  uint64_t positions = input.shape[3] / channels;
  for (uint32_t axis = 0; axis < 3; ++axis) positions = saturating_mul(positions, window.positions(axis));
  return positions <= UINT32_MAX && uint64_t{unfold.first} + out.shape[1] <= positions
             ? nullptr
             : "the output has more rows than the window has positions";
}

// Writes the rows of one run of positions, a row of the window at a time. Long rows are copied. For short
// ones, each tap's values are gathered as a row of a tile, which is then transposed.
class RunWriter {
 public:
  RunWriter(Context& context, const wire::Window& window, FloatRows out, uint32_t positions)
      : kernels_(context.kernels()), window_(window), out_(out), positions_(positions) {}

  void add(const float* covered) {
    const uint32_t taps = window_.size[0];
    if (taps >= kMinCopiedTaps && window_.dilation[0] == 1) {
      const FloatRows from{reinterpret_cast<std::byte*>(const_cast<float*>(covered)),
                           window_.stride[0] * uint32_t{sizeof(float)}};
      kernels_.recurrent->copy_rows(from, out_, positions_, taps);
      out_.data += taps * sizeof(float);
      return;
    }
    for (uint32_t tap = 0; tap < taps; ++tap) {
      kernels_.rows->decimate(covered + tap * window_.dilation[0], window_.stride[0], positions_,
                              tile_[gathered_].data());
      if (++gathered_ == kTileTaps) flush();
    }
  }

  void flush() {
    kernels_.recurrent->transpose(
        {{reinterpret_cast<std::byte*>(&tile_), sizeof(tile_[0])}, out_, gathered_, positions_});
    out_.data += gathered_ * sizeof(float);
    gathered_ = 0;
  }

 private:
  alignas(kVectorBytes) std::array<std::array<float, kRunPositions>, kTileTaps> tile_;
  const kernels::Kernels& kernels_;
  const wire::Window& window_;
  FloatRows out_;
  uint32_t positions_;
  uint32_t gathered_ = 0;
};

// `at` has the run's position in height and depth, and its image.
void unfold_run(Context& context, const wire::Window& geometry, const View& input, uint32_t channels,
                const RowIndex& at, Interval run, FloatRows out) {
  const SlidingWindow window(geometry, input);
  RunWriter writer(context, geometry, out, run.size());
  SlidingWindow::Line line;
  const Shape rows = {1, geometry.size[1], geometry.size[2], channels};
  const auto row_under = [&](const RowIndex& tap) -> const float* {
    const uint32_t y = window.index(1, at.i1, tap.i1);
    const uint32_t z = window.index(2, at.i2, tap.i2);
    if (y >= input.shape[1] || z >= input.shape[2] || tap.i3 >= channels) return nullptr;
    return input.row<float>(y, z, at.i3 * channels + tap.i3);
  };
  const uint32_t first = std::min(run.begin * geometry.stride[0], input.shape[0] - 1);
  const uint32_t ahead = std::min(run.size() * geometry.stride[0], input.shape[0] - first) * sizeof(float);
  for (RowIndex tap; tap.i3 < channels; tap.advance(rows)) {
    const float* next =
        context.target().is_npu() && input.in_dram() ? row_under({tap.i1, tap.i2, tap.i3 + 2}) : nullptr;
    if (next != nullptr) platform::prefetch(next + first, ahead);
    writer.add(window.covered(context, row_under(tap), run, 0, line));
  }
  writer.flush();
}

void run(Context& context, const Operands& operands) {
  const auto unfold = operands.params.as<Unfold>();
  const View& out = operands[Unfold::kOut];
  const View& input = operands[Unfold::kInput];
  const SlidingWindow window(unfold.window, input);
  const Shape positions = {window.positions(0), window.positions(1), window.positions(2), 1};
  const uint32_t longest = std::min(kRunPositions, window.longest_run());
  parallel_for(context, out.shape[1], out.shape[0], [&](Interval rows) {
    for (uint32_t row = rows.begin, count = 0; row < rows.end; row += count) {
      const uint32_t x = (unfold.first + row) % positions[0];
      count = std::min({longest, positions[0] - x, rows.end - row});
      unfold_run(context, unfold.window, input, out.shape[0] / taps_of(unfold.window),
                 RowIndex::of((unfold.first + row) / positions[0], positions), {x, x + count},
                 {out.row(row), out.stride[1]});
      context.report_progress();
    }
  });
}

}  // namespace

const OpRules kUnfoldOp = {.name = "unfold", .check = check, .run = run};

}  // namespace hexatile::device
