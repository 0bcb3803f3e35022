#include <bit>

#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::OneInput;

const char* check(const Operands& operands) {
  const View& input = operands[OneInput::kInput];
  if (!are_matching_f32(operands[OneInput::kOut], input))
    return "input and output must be F32 rows of one shape";
  return std::has_single_bit(input.shape[0]) ? nullptr : "the row length must be a power of two";
}

void run(Context& context, const Operands& operands) {
  const View& input = operands[OneInput::kInput];
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    context.kernels().rows->hadamard(row_at(input, at), input.shape[0], row_at(operands[OneInput::kOut], at));
  });
}

}  // namespace

const OpRules kHadamardOp = {.name = "hadamard", .check = check, .run = run};

}  // namespace hexatile::device
