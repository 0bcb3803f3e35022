#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Softmax;

const char* check(const Operands& operands) {
  const View& input = operands[Softmax::kInput];
  const View& mask = operands[Softmax::kMask];
  const View& sinks = operands[Softmax::kSinks];
  if (!are_matching_f32(operands[Softmax::kOut], input))
    return "input and output must be F32 rows of one shape";
  if (mask && !mask.is(Type::kF16) && !mask.is(Type::kF32)) return "the mask must be F16 or F32 rows";
  if (mask && (mask.shape[0] != input.shape[0] || mask.shape[1] < input.shape[1])) {
    return "the mask does not cover the input";
  }
  if (sinks && !(sinks.is(Type::kF32) && sinks.shape[0] == input.shape[2]))
    return "there must be one F32 sink for each head";
  return nullptr;
}

void run(Context& context, const Operands& operands) {
  const auto softmax = operands.params.as<Softmax>();
  const View& input = operands[Softmax::kInput];
  const View& mask = operands[Softmax::kMask];
  const View& sinks = operands[Softmax::kSinks];
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    context.kernels().rows->softmax({.scores = row_at(input, at),
                                     .scale = softmax.scale,
                                     .mask = repeated_row<std::byte>(mask, at),
                                     .mask_type = mask.type,
                                     .mask_slope = wire::alibi_slope(softmax.alibi, at.i2),
                                     .sink = sinks ? sinks.row<float>(0) + at.i2 : nullptr,
                                     .count = input.shape[0],
                                     .out = row_at(operands[Softmax::kOut], at)});
  });
}

}  // namespace

const OpRules kSoftmaxOp = {.name = "softmax", .check = check, .run = run};

}  // namespace hexatile::device
