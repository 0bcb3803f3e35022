#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Norm;

const char* check(const Operands& operands) {
  const View& input = operands[Norm::kInput];
  if (operands.params.as<Norm>().kind >= Norm::Kind::kCount) return "unknown kind of norm";
  if (!are_matching_f32(operands[Norm::kOut], input)) return "input and output must be F32 rows of one shape";
  for (const uint32_t slot : {Norm::kWeight, Norm::kBias}) {
    const View& row = operands[slot];
    if (row && !(row.is(Type::kF32) && row.shape[0] == input.shape[0] && repeats_to(row, input))) {
      return "weight and bias must be F32 rows of the input's length";
    }
  }
  return nullptr;
}

void run(Context& context, const Operands& operands) {
  const auto norm = operands.params.as<Norm>();
  const View& input = operands[Norm::kInput];
  const View& weight = operands[Norm::kWeight];
  if (weight) platform::prefetch(weight.data, weight.bytes_per_row());
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    context.kernels().rows->norm(norm, row_at(input, at), repeated_row(weight, at),
                                 repeated_row(operands[Norm::kBias], at), input.shape[0],
                                 row_at(operands[Norm::kOut], at));
  });
}

}  // namespace

const OpRules kNormOp = {.name = "norm", .check = check, .run = run};

}  // namespace hexatile::device
