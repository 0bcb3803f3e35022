#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Sort;

const char* check(const Operands& operands) {
  const View& out = operands[Sort::kOut];
  const View& input = operands[Sort::kInput];
  if (!out.is(Type::kI32) || !input.is(Type::kF32)) return "it sorts F32 rows into I32 indices";
  if (input.shape[0] > Sort::kMaxRowValues) return "rows are limited to 1024 values";
  const std::array<uint32_t, 4> shape = {out.shape[0], input.shape[1], input.shape[2], input.shape[3]};
  return out.shape == shape && out.shape[0] <= input.shape[0] ? nullptr
                                                              : "the output does not match the input";
}

void run(Context& context, const Operands& operands) {
  const View& out = operands[Sort::kOut];
  const View& input = operands[Sort::kInput];
  const bool descending = operands.params.as<Sort>().descending != 0;
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    std::array<uint32_t, Sort::kMaxRowValues> ranks;
    context.kernels().rows->rank(row_at(input, at), input.shape[0], descending, ranks.data());
    auto* indices = row_at<uint32_t>(out, at);
    for (uint32_t index = 0; index < input.shape[0]; ++index) {
      if (ranks[index] < out.shape[0]) indices[ranks[index]] = index;
    }
  });
}

}  // namespace

const OpRules kSortOp = {.name = "sort", .check = check, .run = run};

}  // namespace hexatile::device
