#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Resample;
using Filter = Resample::Filter;

constexpr uint32_t kMaxRows = 1U << 16;
constexpr float kMinScale = 1.0F / kMaxRows;

const char* check(const Operands& operands) {
  const auto resample = operands.params.as<Resample>();
  const View& out = operands[Resample::kOut];
  const View& input = operands[Resample::kInput];
  if (resample.filter >= Filter::kCount) return "unknown filter";
  if (!out.is(Type::kF32) || !input.is(Type::kF32) ||
      out.shape != std::array{input.shape[0], out.shape[1], input.shape[2], input.shape[3]})
    return "input and output must be F32 rows that differ only in number";
  const bool is_bounded = resample.scale >= kMinScale && resample.scale <= kMaxRows && resample.offset >= 0 &&
                          resample.offset <= 1 && std::max(out.shape[1], input.shape[1]) <= kMaxRows;
  return is_bounded ? nullptr : "resampling is limited to 65536 rows";
}

// The weight of a row at this distance. The cubic is Keys's, with PyTorch's parameter.
float weight_at(Filter filter, float distance) {
  constexpr float kKeys = -0.75F;
  const float x = __builtin_fabsf(distance);
  if (filter != Filter::kCubic) return std::max(1 - x, 0.0F);
  if (x >= 2) return 0;
  return x <= 1 ? ((kKeys + 2) * x - (kKeys + 3)) * x * x + 1 : kKeys * (((x - 5) * x + 8) * x - 4);
}

void resample_row(const kernels::RowKernels& kernels, const Resample& resample, const View& input,
                  const RowIndex& at, float* out) {
  const auto last = static_cast<int32_t>(input.shape[1] - 1);
  const auto row = [&](int32_t index) { return input.row<float>(std::clamp(index, 0, last), at.i2, at.i3); };
  const float centre =
      std::min((static_cast<float>(at.i1) + resample.offset) / resample.scale - resample.offset,
               static_cast<float>(last + 1));
  if (resample.filter == Filter::kNearest)
    return kernels.decimate(row(static_cast<int32_t>(centre)), 1, input.shape[0], out);

  // Antialiasing widens the filter, and drops the rows past the edges. The others repeat the edge's row.
  const bool antialiases = resample.filter == Filter::kAntialiased;
  const float width = antialiases ? std::max(1.0F, 1 / resample.scale) : 1;
  const float reach = resample.filter == Filter::kCubic ? 2 : width;
  const int32_t begin = std::max(static_cast<int32_t>(centre - reach) - 1, antialiases ? 0 : -3);
  const int32_t end = std::min(static_cast<int32_t>(centre + reach) + 1, antialiases ? last : last + 3);
  const auto weight = [&](int32_t index) {
    return weight_at(resample.filter, (static_cast<float>(index) - centre) / width);
  };
  float total = 0;
  for (int32_t index = begin; index <= end; ++index) total += weight(index);
  fill(kernels, 0, input.shape[0], out);
  for (int32_t index = begin; index <= end; ++index) {
    if (weight(index) != 0) kernels.add_weighted(row(index), weight(index) / total, input.shape[0], out);
  }
}

void run(Context& context, const Operands& operands) {
  const auto resample = operands.params.as<Resample>();
  const View& out = operands[Resample::kOut];
  for_each_row(context, out.shape, {}, [&](const RowIndex& at) {
    resample_row(*context.kernels().rows, resample, operands[Resample::kInput], at, row_at(out, at));
  });
}

}  // namespace

const OpRules kResampleOp = {.name = "resample", .check = check, .run = run};

}  // namespace hexatile::device
