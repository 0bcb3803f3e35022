#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::ShortConv;

const char* check(const Operands& operands) {
  const View& out = operands[ShortConv::kOut];
  const View& input = operands[ShortConv::kInput];
  const View& taps = operands[ShortConv::kTaps];
  if (!out.is(Type::kF32) || !input.is(Type::kF32) || !taps.is(Type::kF32))
    return "operands must be F32 rows";
  if (input.shape[0] < taps.shape[0] || taps.shape[1] != input.shape[1])
    return "the taps do not match the input";
  const std::array<uint32_t, 4> shape = {input.shape[1], input.shape[0] - taps.shape[0] + 1, input.shape[2],
                                         1};
  return out.shape == shape ? nullptr : "the output does not match the input";
}

// This is scalar code, because the input is transposed relative to the output and there are only 3 or 4 taps.
void run(Context& context, const Operands& operands) {
  constexpr uint32_t kLineChannels = kVectorBytes / sizeof(float);
  const View& out = operands[ShortConv::kOut];
  const View& input = operands[ShortConv::kInput];
  const View& taps = operands[ShortConv::kTaps];
  const uint32_t channels = out.shape[0];
  const uint32_t tokens = out.shape[1];
  const std::array<uint32_t, 4> lines = {kLineChannels * tokens, ceil_div(channels, kLineChannels),
                                         out.shape[2], 1};
  for_each_row(context, lines, {}, [&](const RowIndex& at) {
    const uint32_t end = std::min(channels, (at.i1 + 1) * kLineChannels);
    for (uint32_t token = 0; token < tokens; ++token) {
      for (uint32_t channel = at.i1 * kLineChannels; channel < end; ++channel) {
        const float* window = input.row<float>(channel, at.i2) + token;
        const float* weights = taps.row<float>(channel);
        float sum = 0;
        for (uint32_t tap = 0; tap < taps.shape[0]; ++tap) sum += window[tap] * weights[tap];
        out.row<float>(token, at.i2)[channel] = sum;
      }
    }
  });
}

}  // namespace

const OpRules kShortConvOp = {.name = "short_conv", .check = check, .run = run};

}  // namespace hexatile::device
