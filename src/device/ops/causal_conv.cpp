#include "device/ops/rows.h"
#include "device/recurrent/scan.h"

namespace hexatile::device {
namespace {

using recurrent::Part;
using recurrent::ScanShape;
using recurrent::Span;
using wire::CausalConv;
using wire::Recurrence;

const char* check(const Operands& operands) {
  const View& input = operands[CausalConv::kInput];
  const View& factors = operands[CausalConv::kFactors];
  const View& taps = operands[CausalConv::kTaps];
  if (!are_matching_f32(operands[Recurrence::kOut], input) ||
      (factors && !are_matching_f32(factors, input)) || input.shape[3] != 1)
    return "input, factors and output must be F32 rows of one shape";
  if (input.shape[0] % CausalConv::kChannelMultiple != 0) return "the channels must be a multiple of 64";
  if (!taps.is(Type::kF32) || !taps.is_contiguous() || taps.rows() != input.shape[0] ||
      (taps.shape[0] != 3 && taps.shape[0] != 4))
    return "it takes 3 or 4 taps for each channel";
  return recurrent::check_states(operands, uint64_t{taps.shape[0] - 1} * input.shape[0], input.shape[2]);
}

// A part is a range of channels.
ScanShape shape_of(const Operands& operands, const Target& target) {
  constexpr uint32_t kSpanValues = 8192;
  constexpr uint32_t kMinWidth = 256;  // for long DMA rows
  constexpr uint32_t kMaxWidth = 512;
  const auto [channels, tokens, sequences, one] = operands[CausalConv::kInput].shape;
  const uint32_t taps = operands[CausalConv::kTaps].shape[0];
  const uint32_t snapshots = operands[Recurrence::kNewState].shape[2];
  const uint32_t inputs = operands[CausalConv::kFactors] ? 2 : 1;
  const uint32_t widest = std::clamp(kSpanValues / inputs / tokens, kMinWidth, kMaxWidth);
  const uint32_t width = round_up(ceil_div(channels, round_up(ceil_div(channels, widest), target.threads)),
                                  CausalConv::kChannelMultiple);
  const uint32_t row_bytes = width * sizeof(float);
  return {.sequences = sequences,
          .parts = ceil_div(channels, width),
          .tokens = tokens,
          .snapshots = snapshots,
          .span_tokens = std::min(tokens, round_down(kSpanValues / inputs / width, 4)),
          .single_tokens = snapshots - 1,
          .staged_inputs = inputs,
          .row_bytes = row_bytes,
          .state_bytes = (taps - 1) * row_bytes,
          .constant_bytes = taps * row_bytes};
}

Footprint footprint(const Operands& operands, const Target& target) {
  return operands.kernel == wire::Kernel::kVector ? shape_of(operands, target).footprint(operands, target)
                                                  : kNeverFits;
}

Part describe(const Operands& operands, const ScanShape& shape, uint32_t sequence, uint32_t index) {
  const View& taps = operands[CausalConv::kTaps];
  const uint32_t offset = index * shape.row_bytes;
  const uint32_t bytes = std::min(shape.row_bytes, operands[CausalConv::kInput].bytes_per_row() - offset);
  const auto rows = [&](uint32_t slot) {
    const View& view = operands[slot];
    return view ? kernels::FloatRows{view.row(0, sequence) + offset, view.stride[1]} : kernels::FloatRows{};
  };
  return {.inputs = {rows(CausalConv::kInput), rows(CausalConv::kFactors)},
          .input_bytes = {bytes, bytes},
          .out = rows(Recurrence::kOut),
          .state_offset = (taps.shape[0] - 1) * offset,
          .state_bytes = (taps.shape[0] - 1) * bytes,
          .constants = taps.data + taps.shape[0] * offset,
          .constant_bytes = taps.shape[0] * bytes};
}

void compute(const kernels::Kernels& kernels, const Operands& operands, const Span& span) {
  const Part& part = span.part;
  const uint32_t channels = part.input_bytes[0] / sizeof(float);
  const kernels::FloatRows& factors = part.inputs[1];
  kernels::FloatRows input = part.inputs[0];
  // Calls body(token, values) for runs of values that are adjacent in every operand.
  const auto for_each_run = [&](auto body) {
    const auto is_dense = [&](const kernels::FloatRows& rows) {
      return rows.data == nullptr || rows.stride == part.input_bytes[0];
    };
    if (is_dense(input) && is_dense(factors) && is_dense(part.out)) return body(0, span.tokens * channels);
    for (uint32_t token = 0; token < span.tokens; ++token) body(token, channels);
  };
  if (factors.data != nullptr) {
    for_each_run([&](uint32_t token, uint32_t count) {
      kernels.rows->binary(wire::Binary::Kind::kMultiply, input[token], factors[token], false, count,
                           part.out[token]);
    });
    input = part.out;
  }
  kernels.recurrent->conv_steps({input, part.out, span.tokens, channels, operands[CausalConv::kTaps].shape[0],
                                 reinterpret_cast<const float*>(part.constants), span.state});
  if (operands.params.as<CausalConv>().applies_silu == 0) return;
  for_each_run([&](uint32_t token, uint32_t count) {
    kernels.rows->unary({wire::Unary::Kind::kSilu, 1}, part.out[token], count, part.out[token]);
  });
}

void run(Context& context, const Operands& operands) {
  const ScanShape shape = shape_of(operands, context.target());
  context.cache().before_dma_read(operands[CausalConv::kTaps].data, operands[CausalConv::kTaps].extent());
  recurrent::scan(context, operands, shape, false, [&](recurrent::Scan& scan, Worker& /*worker*/) {
    scan.run([&](uint32_t sequence, uint32_t part) { return describe(operands, shape, sequence, part); },
             [&](const Span& span) { compute(context.kernels(), operands, span); });
  });
}

}  // namespace

const OpRules kCausalConvOp = {.name = "causal_conv",
                               .outputs = 2,
                               .check = check,
                               .run = run,
                               .footprint = footprint,
                               .tracks_writes = true};

}  // namespace hexatile::device
