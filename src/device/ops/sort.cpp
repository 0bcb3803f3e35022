#include <bit>
#include <utility>

#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Sort;

// Ranking compares every pair of values, so longer rows go through a heap.
constexpr uint32_t kMaxRankedValues = 1024;
constexpr uint32_t kSkippedValues = 256;

const char* check(const Operands& operands) {
  const View& out = operands[Sort::kOut];
  const View& input = operands[Sort::kInput];
  if (!out.is(Type::kI32) || !input.is(Type::kF32)) return "it sorts F32 rows into I32 indices";
  const std::array<uint32_t, 4> shape = {out.shape[0], input.shape[1], input.shape[2], input.shape[3]};
  return out.shape == shape && out.shape[0] <= input.shape[0] ? nullptr
                                                              : "the output does not match the input";
}

// Keeps the best indices so far in a heap. Most runs of a long row have nothing better than its worst, which
// one vector pass shows.
void select_by_heap(Context& context, const float* x, uint32_t count, bool descending,
                    std::span<uint32_t> best) {
  const auto key = [&](uint32_t index) {
    const auto bits = std::bit_cast<int32_t>(x[std::min(index, count - 1)]);
    return std::pair(bits ^ ((bits >> 31) & INT32_MAX) ^ (descending ? -1 : 0), index);
  };
  for (uint32_t size = 1; size <= best.size(); ++size) {
    best[size - 1] = size - 1;
    std::ranges::push_heap(best.first(size), {}, key);
  }
  for (uint32_t first = best.size(); first < count; first += kSkippedValues) {
    const uint32_t end = std::min(first + kSkippedValues, count);
    context.report_progress();
    if (descending &&
        context.kernels().rows->largest(x + first, end - first) < x[std::min(best[0], count - 1)])
      continue;
    for (uint32_t index = first; index < end; ++index) {
      if (key(index) >= key(best[0])) continue;
      std::ranges::pop_heap(best, {}, key);
      best.back() = index;
      std::ranges::push_heap(best, {}, key);
    }
  }
  for (size_t size = best.size(); size > 1; --size) {
    std::ranges::pop_heap(best.first(size), {}, key);
    if (size % 1024 == 0) context.report_progress();
  }
}

void run(Context& context, const Operands& operands) {
  const View& out = operands[Sort::kOut];
  const View& input = operands[Sort::kInput];
  const bool descending = operands.params.as<Sort>().descending != 0;
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    auto* indices = row_at<uint32_t>(out, at);
    if (input.shape[0] > kMaxRankedValues)
      return select_by_heap(context, row_at(input, at), input.shape[0], descending, {indices, out.shape[0]});
    std::array<uint32_t, kMaxRankedValues> ranks;
    context.kernels().rows->rank(row_at(input, at), input.shape[0], descending, ranks.data());
    for (uint32_t index = 0; index < input.shape[0]; ++index) {
      if (ranks[index] < out.shape[0]) indices[ranks[index]] = index;
    }
  });
}

}  // namespace

const OpRules kSortOp = {.name = "sort", .check = check, .run = run};

}  // namespace hexatile::device
