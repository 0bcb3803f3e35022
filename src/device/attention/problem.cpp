#include "device/attention/problem.h"

#include "device/ops/rows.h"

namespace hexatile::device::attention {

using wire::Attention;

Problem::Problem(const Operands& operands)
    : out(operands[Attention::kOut]),
      query(operands[Attention::kQuery]),
      keys(operands[Attention::kKeys]),
      values(operands[Attention::kValues]),
      mask(operands[Attention::kMask]),
      sinks(operands[Attention::kSinks]),
      tokens(query.shape[1]),
      sequences(query.shape[3]),
      cells(keys.shape[1]),
      kv_heads(keys.shape[2]),
      group(query.shape[2] / kv_heads),
      head_rows(tokens * group),
      params_(operands.params.as<Attention>()) {}

kernels::HeadShape Problem::shape() const {
  return {.key_size = keys.shape[0],
          .value_size = values.shape[0],
          .query_scale =
              params_.soft_cap != 0 ? params_.scale / params_.soft_cap : params_.scale * kernels::kLog2E,
          .cap = params_.soft_cap * kernels::kLog2E,
          .out_type = out.type,
          .query_rotation = params_.query_rotation,
          .out_rotation = params_.out_rotation};
}

bool Problem::has_packed_types() const {
  const auto packed = [](const View& cache) {
    return cache.type == Type::kQ8_0 || cache.type == Type::kQ4_0 ||
           (cache.type == Type::kF16 && cache.shape[0] % 8 == 0);
  };
  return packed(keys) && packed(values);
}

bool Problem::has_adjacent_heads() const {
  return keys.stride[2] == keys.bytes_per_row() && values.stride[2] == values.bytes_per_row();
}

kernels::QueryRow* Problem::describe(uint32_t sequence, uint32_t kv_head, Interval rows,
                                     kernels::QueryRow* next) const {
  // This runs for every row, and the DSP has no divide instruction. So each head is described once, and its
  // later tokens are derived by adding strides.
  const uint32_t count = rows.size();
  const uint32_t members = std::min(group, count);
  uint32_t token = rows.begin / group;
  uint32_t member = rows.begin - token * group;
  for (uint32_t i = 0; i < members; ++i) {
    const uint32_t head = kv_head * group + member;
    next[i] = {
        .query = query.row<float>(token, head, sequence),
        .mask = mask ? mask.row<uint16_t>(token, wrap(head, mask.shape[2]), wrap(sequence, mask.shape[3]))
                     : nullptr,
        .out = out.row(head, token, sequence),
        .slope = slope_of(head),
        .sink = sink_of(head)};
    if (++member == group) {
      member = 0;
      ++token;
    }
  }
  const uint32_t query_step = query.stride[1] / sizeof(float);
  const uint32_t mask_step = mask.stride[1] / sizeof(uint16_t);
  for (uint32_t i = members; i < count; ++i) {
    const kernels::QueryRow& earlier = next[i - members];
    next[i] = {earlier.query + query_step, earlier.mask + mask_step, earlier.out + out.stride[2],
               earlier.slope, earlier.sink};
  }
  return next + count;
}

void Problem::prefetch_queries(std::span<const kernels::QueryRow> rows) const {
  const uint32_t size = query.shape[0];
  for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
    while (end < rows.size() && rows[end].query == rows[end - 1].query + size) ++end;
    platform::prefetch(rows[first].query, (end - first) * size * sizeof(float));
  }
}

kernels::MaskSummary Problem::summarise(const kernels::AttentionKernels& kernels,
                                        std::span<const kernels::QueryRow> rows, uint32_t span) const {
  const uint32_t first = span * kernels::kMaskSpan;
  const uint32_t count = std::min(kernels::kMaskSpan, cells - first);
  if (!mask) return {.visible = UINT32_MAX >> (32 - ceil_div(count, kernels::kMaskBlock))};
  kernels::MaskSummary summary;
  for (size_t row = 0, next = 1; row < rows.size(); row = next++) {
    while (next < rows.size() && rows[next].mask == rows[row].mask) ++next;
    if (next < rows.size()) platform::prefetch(rows[next].mask + first, count * sizeof(uint16_t));
    summary |= kernels.summarise(rows[row].mask + first, count);
  }
  return summary;
}

}  // namespace hexatile::device::attention
