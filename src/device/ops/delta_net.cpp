#include "device/ops/rows.h"
#include "kernels/recurrent.h"

namespace hexatile::device {
namespace {

using wire::DeltaNet;
using Shape = std::array<uint32_t, 4>;

const char* check(const Operands& operands) {
  for (uint32_t slot = 0; slot <= DeltaNet::kState; ++slot) {
    if (!operands[slot].is(Type::kF32)) return "operands must be F32 rows";
  }
  const View& value = operands[DeltaNet::kValue];
  const auto [size, heads, tokens, sequences] = value.shape;
  if (size > DeltaNet::kMaxSize) return "heads are limited to 512 values";
  for (const uint32_t slot : {DeltaNet::kQuery, DeltaNet::kKey}) {
    const View& view = operands[slot];
    if (view.shape[0] != size || view.shape[2] != tokens || !repeats_to(view, value)) {
      return "query and key do not match the value";
    }
  }
  const Shape scalars = {1, heads, tokens, sequences};
  const Shape states = {size * size, heads, sequences, 1};
  const Shape& gate = operands[DeltaNet::kGate].shape;
  if ((gate != scalars && gate != value.shape) || operands[DeltaNet::kBeta].shape != scalars) {
    return "gate and beta do not match the value";
  }
  if (operands[DeltaNet::kOut].shape != value.shape || operands[DeltaNet::kState].shape != states ||
      operands[DeltaNet::kNewState].shape != states) {
    return "output and states do not match the value";
  }
  return nullptr;
}

void run(Context& context, const Operands& operands) {
  const View& value = operands[DeltaNet::kValue];
  const View& state = operands[DeltaNet::kState];
  const auto shared_row = [&](const View& view, const RowIndex& at) {
    return view.row<float>(wrap(at.i1, view.shape[1]), at.i2, at.i3 / (value.shape[3] / view.shape[3]));
  };
  context.parallel([&](const Worker& worker) {
    const Interval mine = share_of(state.rows(), worker.index, context.threads());
    visit_rows(context, state.shape, mine, {&state}, [&](const RowIndex& head) {
      float* new_state = row_at(operands[DeltaNet::kNewState], head);
      for (uint32_t token = 0; token < value.shape[2]; ++token) {
        const RowIndex at = {head.i1, token, head.i2};
        context.kernels().recurrent->delta_step({.query = shared_row(operands[DeltaNet::kQuery], at),
                                                 .key = shared_row(operands[DeltaNet::kKey], at),
                                                 .value = row_at(value, at),
                                                 .gate = row_at(operands[DeltaNet::kGate], at),
                                                 .gate_per_key = operands[DeltaNet::kGate].shape[0] != 1,
                                                 .beta = *row_at(operands[DeltaNet::kBeta], at),
                                                 .size = value.shape[0],
                                                 .state = token == 0 ? row_at(state, head) : new_state,
                                                 .new_state = new_state,
                                                 .out = row_at(operands[DeltaNet::kOut], at)});
        context.report_progress();
      }
    });
  });
}

}  // namespace

const OpRules kDeltaNetOp = {.name = "delta_net", .outputs = 2, .check = check, .run = run};

}  // namespace hexatile::device
