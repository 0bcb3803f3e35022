#include "device/ops/indices.h"
#include "device/ops/rows.h"
#include "tiles/tiles.h"

namespace hexatile::device {
namespace {

using wire::Indexed;

const char* check(const Operands& operands) {
  const View& out = operands[Indexed::kOut];
  const View& table = operands[Indexed::kTable];
  const View& indices = operands[Indexed::kIndices];
  if (!table || !table.has_dense_rows() || !holds_indices(indices))
    return "it takes a table of rows and indices";
  if (!out.is(out.type) || !can_convert(table.type, out.type)) return "no conversion between these types";
  if (table.tiled() && !is_valid_tiling(table)) return "this table has no tiled layout";
  const std::array<uint32_t, 4> shape = {table.shape[0], indices.shape[0], indices.shape[1],
                                         indices.shape[2]};
  if (out.shape != shape || shape[2] > table.shape[2] || shape[3] > table.shape[3]) {
    return "the output does not match the table and the indices";
  }
  return nullptr;
}

void read_tiled_row(const kernels::RowKernels& kernels, const View& table, const std::byte* panel,
                    uint32_t row, Type type, std::byte* out) {
  Chunk untiled;
  auto* bytes = reinterpret_cast<std::byte*>(untiled.data());
  for (uint32_t first = 0; first < table.shape[0]; first += kChunkValues) {
    const uint32_t count = std::min(kChunkValues, table.shape[0] - first);
    tiles::unpack_row(table.type, panel + tiles::panel_bytes(table.type, first), count, row, bytes);
    convert_row(kernels, table.type, bytes, count, type, out + row_bytes(type, first));
  }
}

void run(Context& context, const Operands& operands) {
  const kernels::RowKernels& kernels = *context.kernels().rows;
  const View& out = operands[Indexed::kOut];
  const View& table = operands[Indexed::kTable];
  const auto shard = operands.params.as<Indexed>();
  const uint32_t all_rows = shard.rows_before + table.shape[1] + shard.rows_after;
  for_each_row(context, out.shape, {}, [&](const RowIndex& at) {
    const uint32_t index = checked_index(context, operands[Indexed::kIndices], at.i1, at.i2, at.i3, all_rows);
    const uint32_t row = index - shard.rows_before;
    if (index == wire::kAbsent || row >= table.shape[1]) return;
    auto* to = row_at<std::byte>(out, at);
    if (row < tiled_rows(table)) {
      const uint32_t within = row % tiles::kPanelRows;
      read_tiled_row(kernels, table, table.row(row - within, at.i2, at.i3), within, out.type, to);
    } else {
      convert_row(kernels, table.type, table.row(row, at.i2, at.i3), table.shape[0], out.type, to);
    }
  });
}

}  // namespace

const OpRules kGetRowsOp = {.name = "get_rows", .check = check, .run = run};

}  // namespace hexatile::device
