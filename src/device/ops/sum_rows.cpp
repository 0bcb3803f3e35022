#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::OneInput;

const char* check(const Operands& operands) {
  const View& out = operands[OneInput::kOut];
  const View& input = operands[OneInput::kInput];
  if (!out.is(Type::kF32) || !input.is(Type::kF32)) return "operands must be F32 rows";
  const std::array<uint32_t, 4> sums = {1, input.shape[1], input.shape[2], input.shape[3]};
  return out.shape == sums ? nullptr : "the output must hold one value for each row";
}

void run(Context& context, const Operands& operands) {
  const View& input = operands[OneInput::kInput];
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    *row_at(operands[OneInput::kOut], at) = context.kernels().rows->total(row_at(input, at), input.shape[0]);
  });
}

}  // namespace

const OpRules kSumRowsOp = {.name = "sum_rows", .check = check, .run = run};

}  // namespace hexatile::device
