#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Unary;

const char* check(const Operands& operands) {
  if (operands.params.as<Unary>().kind >= Unary::Kind::kCount) return "unknown kind of unary op";
  if (!are_matching_f32(operands[Unary::kOut], operands[Unary::kInput])) {
    return "input and output must be F32 rows of one shape";
  }
  return nullptr;
}

void run(Context& context, const Operands& operands) {
  const auto unary = operands.params.as<Unary>();
  const View& input = operands[Unary::kInput];
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    context.kernels().rows->unary(unary, row_at(input, at), input.shape[0],
                                  row_at(operands[Unary::kOut], at));
  });
}

}  // namespace

const OpRules kUnaryOp = {.name = "unary", .check = check, .run = run};

}  // namespace hexatile::device
