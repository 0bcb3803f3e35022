#include "device/ops/rows.h"

// The running sum along each row: out[i] = input[0] + ... + input[i].
namespace hexatile::device {
namespace {

using wire::OneInput;

const char* check(const Operands& operands) {
  const bool match = are_matching_f32(operands[OneInput::kOut], operands[OneInput::kInput]);
  return match ? nullptr : "input and output must be F32 rows of one shape";
}

// Each sum depends on the one before, so this is scalar code. It rounds exactly as ggml does.
void run(Context& context, const Operands& operands) {
  const View& input = operands[OneInput::kInput];
  for_each_row(context, input.shape, {&input}, [&](const RowIndex& at) {
    const float* values = row_at(input, at);
    float* out = row_at(operands[OneInput::kOut], at);
    float sum = 0;
    for (uint32_t i = 0; i < input.shape[0]; ++i) out[i] = sum += values[i];
  });
}

}  // namespace

const OpRules kCumsumOp = {.name = "cumsum", .check = check, .run = run};

}  // namespace hexatile::device
