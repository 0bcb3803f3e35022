#include "device/ops/indices.h"
#include "device/ops/rows.h"
#include "device/recurrent/states.h"
#include "kernels/recurrent.h"

namespace hexatile::device {
namespace {

using kernels::FloatRows;
using kernels::LinearSteps;
using wire::LinearAttention;
using wire::Recurrence;
using Shape = std::array<uint32_t, 4>;

constexpr uint32_t kRowBytes = LinearSteps::kValues * sizeof(float);
constexpr uint32_t kSpanTokens = 32;

const char* check(const Operands& operands) {
  for (uint32_t slot = LinearAttention::kValue; slot <= LinearAttention::kRates; ++slot) {
    if ((operands[slot] || slot <= LinearAttention::kDecay) && !operands[slot].is(Type::kF32))
      return "operands must be F32 rows";
  }
  const View& value = operands[LinearAttention::kValue];
  const View& key = operands[LinearAttention::kKey];
  const View& bonus = operands[LinearAttention::kBonus];
  const View& recall = operands[LinearAttention::kRecall];
  const View& rates = operands[LinearAttention::kRates];
  const auto [size, heads, tokens, sequences] = value.shape;
  const uint32_t keys = key.shape[0];
  if (keys > LinearAttention::kMaxKeySize) return "keys are limited to 256 values";
  if (heads % key.shape[1] != 0 || key.shape[2] != tokens || key.shape[3] != sequences ||
      operands[LinearAttention::kQuery].shape != key.shape) {
    return "query and key do not match the value";
  }
  const Shape& decay = operands[LinearAttention::kDecay].shape;
  if (decay != Shape{rates ? size : decay[0] == 1 ? 1 : keys, heads, tokens, sequences})
    return "the decay does not match the value";
  if ((bonus ? 1 : 0) + (recall ? 1 : 0) + (rates ? 1 : 0) > 1 ||
      (bonus && bonus.shape != Shape{keys, heads, 1, 1}) ||
      (rates && rates.shape != Shape{keys, size, heads, 1}) || (recall && recall.shape != key.shape) ||
      operands[LinearAttention::kFeedback].shape != recall.shape) {
    return "the bonus, recall or rates do not match the key";
  }
  if (!are_matching_f32(operands[Recurrence::kOut], value)) return "the output does not match the value";
  if (operands[Recurrence::kNewState].shape[2] > tokens) return "there are more snapshots than tokens";
  if (operands[Recurrence::kNewState].overlaps(operands[Recurrence::kState])) return "the two states overlap";
  return recurrent::check_states(operands, uint64_t{keys} * size * heads, sequences);
}

// A thread holds a block of the state, and then of the rates.
uint32_t block_bytes(const Operands& operands) {
  return operands[LinearAttention::kKey].shape[0] * kRowBytes;
}

Footprint footprint(const Operands& operands, const Target& target) {
  if (operands.kernel != wire::Kernel::kVector) return kNeverFits;
  return {uint64_t{target.threads} * 2 * block_bytes(operands)};
}

// Carries up to LinearSteps::kValues of one head's values through all the tokens of a sequence.
class BlockRunner {
 public:
  BlockRunner(Context& context, const Operands& operands, std::byte* memory, const RowIndex& at)
      : context_(context),
        operands_(operands),
        kernels_(*context.kernels().recurrent),
        params_(operands.params.as<LinearAttention>()),
        shape_(operands[LinearAttention::kValue].shape),
        keys_(operands[LinearAttention::kKey].shape[0]),
        first_(at.i1 * LinearSteps::kValues),
        values_(std::min(LinearSteps::kValues, shape_[0] - first_)),
        head_(at.i2),
        sequence_(at.i3),
        state_{memory, kRowBytes},
        rates_{memory + block_bytes(operands), kRowBytes} {}

  void run() const {
    const View& state = operands_[Recurrence::kState];
    const View& rows = operands_[Recurrence::kStateRows];
    const uint32_t row = rows ? checked_index(context_, rows, sequence_, 0, 0, state.shape[1]) : sequence_;
    if (row == wire::kAbsent) return;
    load(block_of(state.row(row)));
    const View& new_state = operands_[Recurrence::kNewState];
    uint32_t token = 0;
    for (uint32_t snapshot = new_state.shape[2]; snapshot-- != 0;) {
      for (const uint32_t end = shape_[2] - snapshot; token < end;) token += advance(token, end);
      const FloatRows to = block_of(new_state.row(sequence_, snapshot));
      if (params_.row_for_each_key != 0) {
        kernels_.copy_rows(state_, to, keys_, values_);
      } else {
        kernels_.transpose({state_, to, keys_, values_});
      }
    }
  }

 private:
  FloatRows block_of(std::byte* state) const {
    constexpr uint32_t kBytes = sizeof(float);
    std::byte* head = state + head_ * keys_ * shape_[0] * kBytes;
    if (params_.row_for_each_key != 0) return {head + first_ * kBytes, shape_[0] * kBytes};
    return {head + first_ * keys_ * kBytes, keys_ * kBytes};
  }

  void load(FloatRows from) const {
    const bool by_keys = params_.row_for_each_key != 0;
    prefetch(from, by_keys ? keys_ : values_, by_keys ? values_ : keys_);
    if (values_ != LinearSteps::kValues)
      fill(*context_.kernels().rows, 0, 2 * keys_ * LinearSteps::kValues, state_[0]);
    if (by_keys) {
      kernels_.copy_rows(from, state_, keys_, values_);
    } else {
      kernels_.transpose({from, state_, values_, keys_});
    }
    if (const View& rates = operands_[LinearAttention::kRates])
      kernels_.transpose({{rates.row(first_, head_), rates.stride[1]}, rates_, values_, keys_});
  }

  void prefetch(FloatRows rows, uint32_t count, uint32_t floats) const {
    if (!context_.target().is_npu()) return;
    const uint32_t bytes = floats * sizeof(float);
    if (rows.stride <= 2 * bytes) return platform::prefetch(rows.data, (count - 1) * rows.stride + bytes);
    for (uint32_t row = 0; row < count; ++row) platform::prefetch(rows[row], bytes);
  }

  // Returns how many tokens it took.
  uint32_t advance(uint32_t token, uint32_t end) const {
    const uint32_t tokens = std::min(kSpanTokens, end - token);
    const auto rows = [&](uint32_t slot, bool is_by_value) -> FloatRows {
      const View& view = operands_[slot];
      if (!view) return {};
      const FloatRows found{view.row(head_ / (shape_[1] / view.shape[1]), token, sequence_) +
                                (is_by_value ? first_ * sizeof(float) : 0),
                            view.stride[2]};
      if (slot != Recurrence::kOut && view.in_dram())
        prefetch(found, tokens, is_by_value ? values_ : view.shape[0]);
      return found;
    };
    const View& bonus = operands_[LinearAttention::kBonus];
    const bool has_rates = bool{operands_[LinearAttention::kRates]};
    kernels_.linear_steps({.value = rows(LinearAttention::kValue, true),
                           .query = rows(LinearAttention::kQuery, false),
                           .key = rows(LinearAttention::kKey, false),
                           .decay = rows(LinearAttention::kDecay, has_rates),
                           .recall = rows(LinearAttention::kRecall, false),
                           .feedback = rows(LinearAttention::kFeedback, false),
                           .out = rows(Recurrence::kOut, true),
                           .tokens = tokens,
                           .keys = keys_,
                           .values = values_,
                           .decay_per_key = operands_[LinearAttention::kDecay].shape[0] != 1,
                           .scale = params_.scale,
                           .bonus = bonus ? bonus.row<float>(head_) : nullptr,
                           .rates = has_rates ? rates_[0] : nullptr,
                           .state = state_[0]});
    context_.report_progress();
    return tokens;
  }

  Context& context_;
  const Operands& operands_;
  const kernels::RecurrentKernels& kernels_;
  const LinearAttention params_;
  const Shape& shape_;  // of the value
  const uint32_t keys_;
  const uint32_t first_;
  const uint32_t values_;
  const uint32_t head_;
  const uint32_t sequence_;
  const FloatRows state_;
  const FloatRows rates_;
};

void run(Context& context, const Operands& operands) {
  const auto [size, heads, tokens, sequences] = operands[LinearAttention::kValue].shape;
  const Shape blocks = {1, ceil_div(size, LinearSteps::kValues), heads, sequences};
  context.parallel([&](Worker& worker) {
    std::byte* memory = context.scratch(worker.index * 2 * block_bytes(operands));
    const Interval mine = share_of(blocks[1] * blocks[2] * blocks[3], worker.index, context.threads());
    for (uint32_t block = mine.begin; block < mine.end; ++block)
      BlockRunner(context, operands, memory, RowIndex::of(block, blocks)).run();
  });
}

}  // namespace

const OpRules kLinearAttentionOp = {
    .name = "linear_attention", .outputs = 2, .check = check, .run = run, .footprint = footprint};

}  // namespace hexatile::device
