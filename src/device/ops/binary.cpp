#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Binary;

const char* check(const Operands& operands) {
  const Binary::Kind kind = operands.params.as<Binary>().kind;
  const View& out = operands[Binary::kOut];
  const View& left = operands[Binary::kLeft];
  const View& right = operands[Binary::kRight];
  if (kind >= Binary::Kind::kCount) return "unknown kind of binary op";
  if (!out.is(Type::kF32) || !right.is(Type::kF32)) return "operands must be F32 rows";
  if (kind == Binary::Kind::kRepeat ? bool{left} : !are_matching_f32(out, left)) {
    return "the left operand does not match the output";
  }
  return repeats_to(right, out) ? nullptr : "the right operand does not repeat to the output's shape";
}

void run(Context& context, const Operands& operands) {
  const Binary::Kind kind = operands.params.as<Binary>().kind;
  const View& out = operands[Binary::kOut];
  const View& right = operands[Binary::kRight];
  const View& left = operands[Binary::kLeft] ? operands[Binary::kLeft] : out;
  if (right.shape == out.shape) {
    return for_each_span(context, {&out, &left, &right}, [&](const RowIndex& at, uint32_t count) {
      context.kernels().rows->binary(kind, row_at(left, at), row_at(right, at), false, count,
                                     row_at(out, at));
    });
  }
  const bool scalar = right.shape[0] == 1;
  const uint32_t period = scalar ? out.shape[0] : right.shape[0];
  for_each_row(context, out.shape, {&left}, [&](const RowIndex& at) {
    for (uint32_t first = 0; first < out.shape[0]; first += period) {
      context.kernels().rows->binary(kind, row_at(left, at) + first, repeated_row(right, at), scalar, period,
                                     row_at(out, at) + first);
    }
  });
}

}  // namespace

const OpRules kBinaryOp = {.name = "binary", .check = check, .run = run, .separable = Separable::kByValues};

}  // namespace hexatile::device
