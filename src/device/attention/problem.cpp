#include "device/attention/problem.h"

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
          .query_scale = params_.soft_cap != 0 ? params_.scale / params_.soft_cap : params_.scale * kernels::kLog2E,
          .cap = params_.soft_cap * kernels::kLog2E};
}

bool Problem::has_packed_types() const {
  const auto packed = [](Type type) { return type == Type::kF16 || type == Type::kQ8_0 || type == Type::kQ4_0; };
  return packed(keys.type) && packed(values.type);
}

kernels::QueryRow* Problem::describe(uint32_t sequence, uint32_t kv_head, Interval rows,
                                     kernels::QueryRow* next) const {
  const uint32_t mask_sequence = mask ? sequence % mask.shape[3] : 0;
  uint32_t token = rows.begin / group;
  uint32_t member = rows.begin - token * group;
  for (uint32_t row = rows.begin; row < rows.end; ++row) {
    const uint32_t head = kv_head * group + member;
    const float sink = sinks ? sinks.row<float>(0)[head] * kernels::kLog2E : kernels::kNoScore;
    *next++ = {.query = query.row<float>(token, head, sequence),
               .mask = mask ? mask.row<uint16_t>(token, mask.shape[2] == 1 ? 0 : head % mask.shape[2], mask_sequence)
                            : nullptr,
               .out = out.row<float>(head, token, sequence),
               .slope = wire::alibi_slope(params_.alibi, head) * kernels::kLog2E,
               .sink = sink > kernels::kNoScore ? sink : kernels::kNoScore};
    if (++member == group) {
      member = 0;
      ++token;
    }
  }
  return next;
}

}  // namespace hexatile::device::attention
