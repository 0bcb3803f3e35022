#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Band;

const char* check(const Operands& operands) {
  const bool match = are_matching_f32(operands[Band::kOut], operands[Band::kInput]);
  return match ? nullptr : "input and output must be F32 rows of one shape";
}

void run(Context& context, const Operands& operands) {
  const kernels::RowKernels& kernels = *context.kernels().rows;
  const auto band = operands.params.as<Band>();
  const View& input = operands[Band::kInput];
  const uint32_t size = input.shape[0];
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    const auto begin = static_cast<uint32_t>(std::clamp<int64_t>(int64_t{at.i1} + band.lowest, 0, size));
    const auto end =
        static_cast<uint32_t>(std::clamp<int64_t>(int64_t{at.i1} + band.highest + 1, begin, size));
    float* out = row_at(operands[Band::kOut], at);
    fill(kernels, band.fill, begin, out);
    kernels.decimate(row_at(input, at) + begin, 1, end - begin, out + begin);
    fill(kernels, band.fill, size - end, out + end);
  });
}

}  // namespace

const OpRules kBandOp = {.name = "band", .check = check, .run = run};

}  // namespace hexatile::device
