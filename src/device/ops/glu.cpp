#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Glu;

const char* check(const Operands& operands) {
  const wire::Activation activation = operands.params.as<Glu>().activation;
  if (activation == wire::Activation::kNone || activation >= wire::Activation::kCount)
    return "unknown activation";
  const View& out = operands[Glu::kOut];
  if (!are_matching_f32(out, operands[Glu::kGate]) || !are_matching_f32(out, operands[Glu::kUp])) {
    return "gate, up and output must be F32 rows of one shape";
  }
  return nullptr;
}

void run(Context& context, const Operands& operands) {
  const auto glu = operands.params.as<Glu>();
  const View& gate = operands[Glu::kGate];
  const View& up = operands[Glu::kUp];
  const View& out = operands[Glu::kOut];
  // One token's row is long enough to share.
  if (constexpr uint32_t kPart = 128; out.rows() == 1) {
    return parallel_for(context, ceil_div(out.shape[0], kPart), kPart, [&](Interval parts) {
      const uint32_t first = std::min(parts.begin * kPart, out.shape[0]);
      context.kernels().rows->glu(glu, gate.row<float>(0) + first, up.row<float>(0) + first,
                                  std::min(parts.end * kPart, out.shape[0]) - first,
                                  out.row<float>(0) + first);
    });
  }
  for_each_span(context, {&out, &gate, &up}, [&](const RowIndex& at, uint32_t count) {
    context.kernels().rows->glu(glu, row_at(gate, at), row_at(up, at), count, row_at(out, at));
  });
}

}  // namespace

const OpRules kGluOp = {.name = "glu", .check = check, .run = run, .separable = Separable::kByValues};

}  // namespace hexatile::device
