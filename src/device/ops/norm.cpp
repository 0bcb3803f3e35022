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
  const View& bias = operands[Norm::kBias];
  const View& out = operands[Norm::kOut];
  if (weight && weight.in_dram() && !context.is_parallel())
    platform::prefetch(weight.data, weight.bytes_per_row());
  const bool is_shared = (!weight || weight.rows() == 1) && (!bias || bias.rows() == 1);
  for_each_run(context, input.shape, {&out, &input}, [&](RowIndex at, uint32_t rows) {
    for (const uint32_t each = is_shared ? rows : 1; rows != 0; rows -= each, at.advance(input.shape))
      context.kernels().rows->norm(norm, batch_of(input, out, at, each), repeated_row(weight, at),
                                   repeated_row(bias, at));
  });
}

}  // namespace

const OpRules kNormOp = {.name = "norm", .check = check, .run = run, .separable = Separable::kByRows};

}  // namespace hexatile::device
