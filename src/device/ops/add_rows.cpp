#include "device/ops/indices.h"
#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Indexed;

const char* check(const Operands& operands) {
  const View& out = operands[Indexed::kOut];
  const View& table = operands[Indexed::kTable];
  const View& indices = operands[Indexed::kIndices];
  if (!are_matching_f32(out, operands[Indexed::kAddend]) || !table.is(Type::kF32) ||
      !holds_indices(indices)) {
    return "it takes F32 rows and indices";
  }
  const std::array<uint32_t, 4> shape = {table.shape[0], indices.shape[0], indices.shape[1], 1};
  return out.shape == shape ? nullptr : "the output does not match the table and the indices";
}

void run(Context& context, const Operands& operands) {
  const View& table = operands[Indexed::kTable];
  const View& addend = operands[Indexed::kAddend];
  for_each_row(context, addend.shape, {&addend}, [&](const RowIndex& at) {
    if (chooses_no_expert(operands[Indexed::kIndices], at.i1, at.i2)) {
      context.kernels().rows->to_floats(Type::kF32, reinterpret_cast<const std::byte*>(row_at(addend, at)),
                                        table.shape[0], row_at(operands[Indexed::kOut], at));
      return;
    }
    const uint32_t row = checked_index(context, operands[Indexed::kIndices], at.i1, at.i2, 0, table.shape[1]);
    if (row == wire::kAbsent) return;
    context.kernels().rows->add(row_at(addend, at), table.row<float>(row), table.shape[0],
                                row_at(operands[Indexed::kOut], at));
  });
}

}  // namespace

const OpRules kAddRowsOp = {.name = "add_rows", .check = check, .run = run};

}  // namespace hexatile::device
