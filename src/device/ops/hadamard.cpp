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
  const View& out = operands[OneInput::kOut];
  for_each_run(context, input.shape, {&out, &input}, [&](const RowIndex& at, uint32_t rows) {
    context.kernels().rows->hadamard(batch_of(input, out, at, rows));
  });
}

}  // namespace

const OpRules kHadamardOp = {.name = "hadamard", .check = check, .run = run, .separable = Separable::kByRows};

}  // namespace hexatile::device
