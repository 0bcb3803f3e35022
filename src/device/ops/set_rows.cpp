#include "device/ops/indices.h"
#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Indexed;

const char* check(const Operands& operands) {
  const View& out = operands[Indexed::kOut];
  const View& rows = operands[Indexed::kTable];
  const View& indices = operands[Indexed::kIndices];
  if (!out.is(out.type) || !rows.is(rows.type) || !holds_indices(indices)) return "it takes rows and indices";
  if (!can_convert(rows.type, out.type)) return "no conversion between these types";
  if (out.shape[0] != rows.shape[0] || out.shape[2] != rows.shape[2] || out.shape[3] != rows.shape[3] ||
      indices.shape[0] != rows.shape[1]) {
    return "the rows do not match the output and the indices";
  }
  return nullptr;
}

void run(Context& context, const Operands& operands) {
  const View& out = operands[Indexed::kOut];
  const View& rows = operands[Indexed::kTable];
  const View& indices = operands[Indexed::kIndices];
  const auto destination = [&](const RowIndex& at) -> std::byte* {
    const uint32_t row = checked_index(context, indices, at.i1, wrap(at.i2, indices.shape[1]),
                                       wrap(at.i3, indices.shape[2]), out.shape[1]);
    return row == wire::kAbsent ? nullptr : out.row(row, at.i2, at.i3);
  };
  for_each_row(context, rows.shape, {&rows}, [&](const RowIndex& at) {
    if (std::byte* to = destination(at)) {
      convert_row(*context.kernels().rows, rows.type, row_at<std::byte>(rows, at), rows.shape[0], out.type,
                  to);
    }
  });

  // The output is a whole KV cache, of which only these rows are dirty.
  if (!context.target().is_npu()) return;
  visit_rows(context, rows.shape, {0, rows.rows()}, {}, [&](const RowIndex& at) {
    if (const std::byte* to = destination(at)) context.cache().wrote(to, out.bytes_per_row());
  });
}

}  // namespace

const OpRules kSetRowsOp = {
    .name = "set_rows", .check = check, .run = run, .separable = Separable::kByValues, .tracks_writes = true};

}  // namespace hexatile::device
