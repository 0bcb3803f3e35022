// The fused ops with which single architectures mix tokens or residual streams.
#include "ggml/lowering.h"

namespace hexatile::plugin {
namespace {

using wire::LinearAttention;
using wire::Op;
using wire::Recurrence;
using Binary = wire::Binary::Kind;
using Unary = wire::Unary::Kind;

// ggml's result holds every token's output, then each sequence's new state for each snapshot.
Node recurrence(const Source& from, const Operand& value, const Operand& state, uint32_t keys,
                uint32_t snapshots, const LinearAttention& params) {
  const auto [size, heads, tokens, sequences] = value.shape;
  const uint32_t row = keys * size * heads;
  const Operand new_state = from.out.reshaped({row, sequences, std::min(snapshots, tokens), 1},
                                              size * value.rows() * sizeof(float));
  return node(Op::kLinearAttention,
              {from.out.reshaped(value.shape), new_state, as_matrix(state, row), {}, value}, params);
}

// For RWKV and its kin, whose sources are [size, heads, the tokens of all sequences], and last the states.
// `slots` says where each source before the states goes.
Nodes square_recurrence(const Source& from, std::initializer_list<uint32_t> slots,
                        const LinearAttention& params) {
  const Operand& state = from.src[slots.size()];
  const auto [size, heads, all_tokens, unused] = from.src[0].shape;
  const Shape shape = {size, heads, all_tokens / state.shape[1], state.shape[1]};
  if (shape[2] * shape[3] != all_tokens) return Status::error("the sequences differ in length");
  Node result = recurrence(from, from.src[0].reshaped(shape), state, size, 1, params);
  for (size_t index = 0; const uint32_t slot : slots)
    result.operands[slot] =
        from.src[index++].reshaped(slot == LinearAttention::kBonus ? Shape{size, heads, 1, 1} : shape);
  return std::vector{result};
}

// Sums the rows of each matrix of [length, rows, b2, b3] into out [length, 1, b2, b3]. The optional weights
// are [1, rows, b2, b3].
Operand sum_of_rows(Lowering& lowering, const Operand& out, const Operand& rows, const Operand& weights,
                    float scale = 1) {
  return lowering.add(Op::kPool, {out, rows, weights},
                      wire::Pool{wire::Pool::Kind::kSum, {.size = {1, rows.shape[1], 1}}, scale});
}

}  // namespace

// Mamba-2 decays a whole head alike. Mamba-1 has heads of one value, each with a rate for each key, so its
// groups serve as our heads.
Nodes ssm_scan(const Source& from) {
  Operand x = from.src[1];
  const Operand& rates = from.src[3];
  const Operand& key = from.src[4];
  const auto [size, heads, tokens, sequences] = x.shape;
  const bool has_rate_per_key = rates.shape[0] != 1;
  if (has_rate_per_key && size != 1) return Status::error("a rate for each key needs heads of one value");

  Lowering lowering(from);
  const Operand steps =
      lowering.unary(lowering.temporary(from.src[2].shape), from.src[2], {Unary::kSoftplus});
  Operand decay = steps;
  Shape step_shape = {1, heads, tokens, sequences};
  if (has_rate_per_key) {
    x.shape = step_shape = {heads / key.shape[1], key.shape[1], tokens, sequences};
    x.stride[1] = x.bytes_per_row();
  } else {
    decay =
        lowering.binary(Binary::kMultiply, lowering.temporary(steps.shape), steps, as_matrix(rates, heads));
    lowering.unary(decay, decay, {Unary::kExp});
  }
  const Operand value =
      lowering.binary(Binary::kMultiply, lowering.temporary(x.shape), x, steps.reshaped(step_shape));

  Node scan = recurrence(from, value, from.src[0], key.shape[0], std::max(from.count(0), 1U), {});
  scan.operands[Recurrence::kStateRows] = from.src[6];
  scan.operands[LinearAttention::kQuery] = from.src[5];
  scan.operands[LinearAttention::kKey] = key;
  scan.operands[LinearAttention::kDecay] = decay.reshaped(step_shape);
  if (has_rate_per_key)
    scan.operands[LinearAttention::kRates] = rates.reshaped({key.shape[0], x.shape[0], x.shape[1], 1});
  lowering.add_legalised(scan);
  return std::move(lowering).finish();
}

Nodes rwkv6(const Source& from) {
  using enum LinearAttention::Slot;
  return square_recurrence(from, {kKey, kValue, kQuery, kBonus, kDecay}, {.row_for_each_key = 1});
}

Nodes rwkv7(const Source& from) {
  using enum LinearAttention::Slot;
  return square_recurrence(from, {kQuery, kDecay, kKey, kValue, kRecall, kFeedback}, {});
}

Nodes gated_linear_attention(const Source& from) {
  using enum LinearAttention::Slot;
  return square_recurrence(from, {kKey, kValue, kQuery, kDecay}, {from.real(0), 1});
}

// Hyper-connections: the weighted or gated sum of each token's streams [width, streams, tokens].
Nodes merge_streams(const Source& from) {
  Lowering lowering(from);
  const bool is_gated = from.count(1) != 0;
  Operand streams = from.src[0];
  if (is_gated) {
    const Operand gates = lowering.unary(lowering.temporary(streams.shape), from.src[1], {Unary::kSigmoid});
    streams = lowering.binary(Binary::kMultiply, gates, gates, streams);
  }
  sum_of_rows(lowering, with_axis(from.out, 1), streams, is_gated ? Operand{} : with_axis(from.src[1], 0),
              from.real(0));
  return std::move(lowering).finish();
}

// Hyper-connections: each new stream is a share of the layer's output, plus a mix of the old streams.
Nodes update_streams(const Source& from) {
  Lowering lowering(from);
  Operand output = with_axis(from.src[0], 1);
  output.shape[1] = from.out.shape[1];
  output.stride[1] = 0;
  const Operand shares = lowering.binary(Binary::kMultiply, lowering.temporary(from.out.shape), output,
                                         with_axis(from.src[2], 0));
  for (uint32_t stream = 0; from.src[3] && stream < from.out.shape[1]; ++stream)
    sum_of_rows(lowering, from.out.sliced(1, stream, 1), from.src[1], from.src[3].sliced(0, stream, 1));
  lowering.binary(Binary::kAdd, from.out, shares, from.src[3] ? from.out : from.src[1]);
  return std::move(lowering).finish();
}

}  // namespace hexatile::plugin
