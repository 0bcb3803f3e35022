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
  for_each_span(context, {&out, &gate, &up}, [&](const RowIndex& at, uint32_t count) {
    context.kernels().rows->glu(glu, row_at(gate, at), row_at(up, at), count, row_at(out, at));
  });
}

}  // namespace

const OpRules kGluOp = {.name = "glu", .check = check, .run = run, .separable = Separable::kByValues};

}  // namespace hexatile::device
