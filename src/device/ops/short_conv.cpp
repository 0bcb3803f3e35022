#include "device/ops/transpose.h"

namespace hexatile::device {
namespace {

using wire::ShortConv;

const char* check(const Operands& operands) {
  const View& out = operands[ShortConv::kOut];
  const View& input = operands[ShortConv::kInput];
  const View& taps = operands[ShortConv::kTaps];
  if (!out.is(Type::kF32) || !input.is(Type::kF32) || !taps.is(Type::kF32))
    return "operands must be F32 rows";
  if (input.shape[0] < taps.shape[0] || taps.shape[1] != input.shape[1])
    return "the taps do not match the input";
  const std::array<uint32_t, 4> shape = {input.shape[1], input.shape[0] - taps.shape[0] + 1, input.shape[2],
                                         1};
  return out.shape == shape ? nullptr : "the output does not match the input";
}

Transpose as_transpose(const Operands& operands) {
  return {operands[ShortConv::kInput], operands[ShortConv::kOut], operands[ShortConv::kTaps]};
}

Footprint footprint(const Operands& operands, const Target& target) {
  return operands.kernel == wire::Kernel::kVector ? as_transpose(operands).footprint(target) : kNeverFits;
}

void run(Context& context, const Operands& operands) { as_transpose(operands).run(context); }

}  // namespace

const OpRules kShortConvOp = {
    .name = "short_conv", .check = check, .run = run, .footprint = footprint, .tracks_writes = true};

}  // namespace hexatile::device
