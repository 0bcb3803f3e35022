#include "device/ops/rope_angles.h"

#include <bit>

#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Rope;

bool has_sections(const Rope& rope) { return rope.layout >= Rope::Layout::kSections; }

uint64_t section_pairs(const Rope& rope) {
  return uint64_t{rope.sections[0]} + rope.sections[1] + rope.sections[2] + rope.sections[3];
}

// Converts radians to units of 2^-64 of a turn. Multiplied by a position, that wraps around exactly, so large
// positions are as precise as small ones.
uint64_t to_turns(float radians) {
  constexpr uint64_t kTurnsPerRadian = 174992710548;  // in 2^-40
  const auto bits = std::bit_cast<uint32_t>(radians);
  const uint64_t scaled = ((bits & 0x7FFFFFU) | 0x800000U) * kTurnsPerRadian;
  const int shift = static_cast<int>((bits >> 23) & 0xFFU) - 126;
  const uint64_t turns = shift <= -64 || shift >= 64 ? 0 : shift < 0 ? scaled >> -shift : scaled << shift;
  return (bits >> 31) != 0 ? 0 - turns : turns;
}

// Which of a token's four positions rotates this pair, in multi-axis RoPE.
uint8_t axis_of(const Rope& rope, uint32_t pair) {
  if (!has_sections(rope)) return 0;
  uint32_t sector = pair % static_cast<uint32_t>(section_pairs(rope));
  if (rope.layout == Rope::Layout::kInterleavedSections) {
    return static_cast<uint8_t>(sector < 3 * rope.sections[sector % 3] ? sector % 3 : 3);
  }
  uint8_t axis = 0;
  while (sector >= rope.sections[axis]) sector -= rope.sections[axis++];
  return axis;
}

const char* check(const Operands& operands) {
  const View& out = operands[Rope::kOut];
  if (!out.is(Type::kF32) || out.shape[0] != uint64_t{2} * operands.params.as<Rope>().angles() ||
      out.rows() != out.shape[2])
    return "the angles must be a row of F32 for each token";
  return check_angles(operands, out.shape[2]);
}

void run(Context& context, const Operands& operands) {
  const View& out = operands[Rope::kOut];
  const RopeAngles angles(operands, out.shape[2]);
  // An angle costs as much as dozens of values in other ops.
  parallel_for(context, out.shape[2], 16 * out.shape[0], [&](Interval tokens) {
    for (uint32_t token = tokens.begin; token < tokens.end; ++token)
      angles.write(*context.kernels().rows, token, out.row<float>(0, token));
  });
}

}  // namespace

const char* check_angles(const Operands& operands, uint32_t tokens) {
  const auto rope = operands.params.as<Rope>();
  const View& positions = operands[Rope::kPositions];
  const View& divisors = operands[Rope::kFrequencyDivisors];
  if (rope.layout >= Rope::Layout::kCount) return "unknown layout";
  if (rope.rotated % 2 != 0 || rope.rotated > Rope::kMaxRowValues)
    return "the rotated values are not pairs within a row";
  if (has_sections(rope) && (section_pairs(rope) == 0 || section_pairs(rope) > Rope::kMaxRowValues)) {
    return "the sections are empty or too long";
  }
  if (!positions.is(Type::kI32) || positions.shape[0] / (has_sections(rope) ? 4 : 1) < tokens) {
    return "there must be I32 positions for each token";
  }
  if (divisors && !(divisors.is(Type::kF32) && divisors.shape[0] >= rope.rotated / 2)) {
    return "there must be an F32 frequency divisor for each pair";
  }
  return nullptr;
}

RopeAngles::RopeAngles(const Operands& operands, uint32_t tokens)
    : rope_(operands.params.as<Rope>()),
      positions_(operands[Rope::kPositions].row<int32_t>(0)),
      tokens_(tokens) {
  const View& divisors = operands[Rope::kFrequencyDivisors];
  const float ramp_step = 1 / std::max(0.001F, rope_.ramp_end - rope_.ramp_begin);
  float frequency = 1;
  for (uint32_t pair = 0; pair < rope_.rotated / 2; ++pair, frequency *= rope_.frequency_ratio) {
    axes_[pair] = axis_of(rope_, pair);
    if (rope_.layout == Rope::Layout::kIndependentSections && pair != 0 &&
        (axes_[pair] != axes_[pair - 1] || pair % static_cast<uint32_t>(section_pairs(rope_)) == 0))
      frequency = 1;
    const float faded = std::clamp((static_cast<float>(pair) - rope_.ramp_begin) * ramp_step, 0.0F, 1.0F);
    const float kept = rope_.extrapolation * (1 - faded);
    const float unscaled = divisors ? frequency / divisors.row<float>(0)[pair] : frequency;
    turns_[pair] = to_turns(unscaled * (rope_.frequency_scale * (1 - kept) + kept));
    if (rope_.backwards != 0) turns_[pair] = 0 - turns_[pair];
  }
}

void RopeAngles::write(const kernels::RowKernels& kernels, uint32_t token, float* out) const {
  std::array<uint32_t, Rope::kMaxRowValues> phases;
  const bool neighbours = rope_.layout == Rope::Layout::kNeighbours;
  for (uint32_t pair = 0; pair < rope_.rotated / 2; ++pair) {
    const auto position = static_cast<uint64_t>(int64_t{positions_[token + axes_[pair] * tokens_]});
    const auto phase = static_cast<uint32_t>(position * turns_[pair] >> 32);
    if (neighbours) {
      phases[2 * pair] = 0 - phase;
      phases[2 * pair + 1] = phase;
    } else {
      phases[pair] = phase;
    }
  }
  kernels.cosine_sine(phases.data(), rope_.angles(), rope_.magnitude, out, out + rope_.angles());
}

const OpRules kRopeAnglesOp = {.name = "rope_angles", .check = check, .run = run};

}  // namespace hexatile::device
