#include <algorithm>

#include "device/attention/matrix.h"

namespace hexatile::device::attention {

using kernels::kTileRows;

void describe_tile(const Problem& problem, const MatrixLayout& layout, uint32_t row_tile, TileRows& rows) {
  const uint32_t group = problem.group;
  const uint32_t stack = layout.shape.stack;
  const uint32_t count = std::min(kTileRows, problem.head_rows - row_tile * kTileRows);  // of each head
  const uint32_t first_head = row_tile * kTileRows % group;

  uint32_t row = 0;
  uint32_t offset_bits = 0;
  const auto add = [&](uint32_t token, uint32_t head, uint32_t kv_head, uint32_t staged_row) {
    rows.query[row] = layout.stages_queries
                          ? staged_row * problem.query.shape[0] * sizeof(float)
                          : token * problem.query.stride[1] + head * problem.query.stride[2];
    rows.out[row] = layout.stages_outputs ? row * problem.out.shape[0] * sizeof(float)
                                          : token * problem.out.stride[2] + head * problem.out.stride[1];
    rows.mask[row] = token * problem.mask.stride[1];
    offset_bits |= rows.query[row] | rows.out[row];
    rows.head[row] = head;
    rows.kv_head[row / 2] = kv_head;
  };
  for (uint32_t kv_head = 0; kv_head < stack; ++kv_head) {
    const uint32_t end =
        kv_head + 1 < stack ? row + round_up(count, 2U) : round_up(row + count, kernels::kRowBatch);
    for (uint32_t i = 0, token = 0, head = first_head; row < end; ++row) {
      add(token, kv_head * group + head, kv_head, i);
      if (i + 1 == count) continue;
      ++i;
      if (++head == group) head = 0, ++token;
    }
  }
  rows.rows = row;
  rows.is_aligned = offset_bits % kVectorBytes == 0;

  rows.box_count = rows.tokens = 0;
  for (uint32_t i = 0, head = first_head; i < count; head = 0) {
    const uint32_t heads = std::min(group - head, count - i);
    const uint32_t tokens = heads == group ? (count - i) / group : 1;
    rows.boxes[rows.box_count++] = {i, rows.tokens, tokens, head, heads * stack};
    i += tokens * heads;
    rows.tokens += tokens;
  }
}

}  // namespace hexatile::device::attention
