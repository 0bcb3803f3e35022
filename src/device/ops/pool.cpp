#include "device/ops/window.h"

namespace hexatile::device {
namespace {

using wire::Pool;

const char* check(const Operands& operands) {
  const auto pool = operands.params.as<Pool>();
  const View& out = operands[Pool::kOut];
  const View& input = operands[Pool::kInput];
  const View& taps = operands[Pool::kTaps];
  const SlidingWindow window(pool.window, input);
  if (pool.kind >= Pool::Kind::kCount) return "unknown kind of pooling";
  if (const char* reason = window.check()) return reason;
  if (!out.is(Type::kF32) ||
      out.shape != std::array{window.positions(0), window.positions(1), input.shape[2], input.shape[3]})
    return "the output must have an F32 for each position of the window";
  if (taps &&
      !(taps.is(Type::kF32) && taps.shape[0] == pool.window.size[0] && taps.shape[1] == pool.window.size[1]))
    return "the taps must be F32 rows of the window's size";
  return nullptr;
}

// Reduces the window at every step of 1, which is vector work, and then keeps those at its stride.
void pool_run(Context& context, const Operands& operands, const Pool& pool, const RowIndex& at,
              Interval run) {
  const kernels::RowKernels& kernels = *context.kernels().rows;
  const View& input = operands[Pool::kInput];
  const SlidingWindow window(pool.window, input);
  const bool is_max = pool.kind == Pool::Kind::kMax;
  const float padding = is_max ? -__FLT_MAX__ : 0;
  const uint32_t steps = (run.size() - 1) * pool.window.stride[0] + 1;
  SlidingWindow::Line line;
  SlidingWindow::Line results;
  fill(kernels, padding, steps, results.data());
  for (uint32_t row = 0; row < pool.window.size[1]; ++row) {
    const uint32_t y = window.index(1, at.i1, row);
    if (y >= input.shape[1]) continue;
    const float* covered = window.covered(context, input.row<float>(y, at.i2, at.i3), run, padding, line);
    const float* taps = repeated_row(operands[Pool::kTaps], {row, at.i2, at.i3});
    for (uint32_t tap = 0; tap < pool.window.size[0]; ++tap) {
      const float* values = covered + tap * pool.window.dilation[0];
      if (is_max) {
        kernels.keep_larger(values, steps, results.data());
      } else {
        kernels.add_weighted(values, pool.scale * (taps != nullptr ? taps[tap] : 1), steps, results.data());
      }
    }
  }
  kernels.decimate(results.data(), pool.window.stride[0], run.size(),
                   row_at(operands[Pool::kOut], at) + run.begin);
}

void run(Context& context, const Operands& operands) {
  const auto pool = operands.params.as<Pool>();
  const View& out = operands[Pool::kOut];
  const View& input = operands[Pool::kInput];
  const uint32_t longest = SlidingWindow(pool.window, input).longest_run();
  parallel_for(context, out.rows(), input.shape[0], [&](Interval rows) {
    visit_rows(context, out.shape, rows, {}, [&](const RowIndex& at) {
      for (uint32_t first = 0; first < out.shape[0]; first += longest)
        pool_run(context, operands, pool, at, {first, std::min(first + longest, out.shape[0])});
    });
  });
}

}  // namespace

const OpRules kPoolOp = {.name = "pool", .check = check, .run = run};

}  // namespace hexatile::device
