#include <bit>
#include <utility>

#include "device/ops/indices.h"
#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Rope;

constexpr uint32_t kMaxPairs = Rope::kMaxRowValues / 2;

bool has_sections(const Rope& rope) { return rope.layout >= Rope::Layout::kSections; }

uint64_t section_pairs(const Rope& rope) {
  return uint64_t{rope.sections[0]} + rope.sections[1] + rope.sections[2] + rope.sections[3];
}

const char* check_output(const Operands& operands) {
  const View& out = operands[Rope::kOut];
  const View& input = operands[Rope::kInput];
  const View& cache_rows = operands[Rope::kCacheRows];
  if (!out.is(out.type) || !can_convert(Type::kF32, out.type)) return "the output's type has no encoder";
  if (!cache_rows) return out.shape == input.shape ? nullptr : "input and output differ in shape";
  if (!holds_indices(cache_rows) || cache_rows.shape[0] != input.shape[2] || input.shape[3] != 1 ||
      out.shape[0] != input.shape[0] * input.shape[1] || input.shape[0] % info(out.type).block_values != 0) {
    return "the cache does not match the input";
  }
  return nullptr;
}

const char* check(const Operands& operands) {
  const auto rope = operands.params.as<Rope>();
  const View& input = operands[Rope::kInput];
  const View& positions = operands[Rope::kPositions];
  const View& divisors = operands[Rope::kFrequencyDivisors];
  if (rope.layout >= Rope::Layout::kCount) return "unknown layout";
  if (!is_float(input.type) || !input.is(input.type)) return "the input must be float rows";
  if (input.shape[0] > Rope::kMaxRowValues) return "heads are limited to 1024 values";
  if (rope.rotated % 2 != 0 || uint64_t{rope.first} + rope.rotated > input.shape[0]) {
    return "the rotated values are not pairs within a row";
  }
  if (has_sections(rope) && (section_pairs(rope) == 0 || section_pairs(rope) > Rope::kMaxRowValues)) {
    return "the sections are empty or too long";
  }
  if (!positions.is(Type::kI32) || positions.shape[0] / (has_sections(rope) ? 4 : 1) < input.shape[2]) {
    return "there must be I32 positions for each token";
  }
  if (divisors && !(divisors.is(Type::kF32) && divisors.shape[0] >= rope.rotated / 2)) {
    return "there must be an F32 frequency divisor for each pair";
  }
  return check_output(operands);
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

struct Frequencies {
  std::array<uint64_t, kMaxPairs> turns;
  std::array<uint8_t, kMaxPairs> axis;

  Frequencies(const Rope& rope, const View& divisors) {
    const float ramp_step = 1 / std::max(0.001F, rope.ramp_end - rope.ramp_begin);
    float frequency = 1;
    for (uint32_t pair = 0; pair < rope.rotated / 2; ++pair, frequency *= rope.frequency_ratio) {
      const float faded = std::clamp((static_cast<float>(pair) - rope.ramp_begin) * ramp_step, 0.0F, 1.0F);
      const float kept = rope.extrapolation * (1 - faded);
      const float unscaled = divisors ? frequency / divisors.row<float>(0)[pair] : frequency;
      turns[pair] = to_turns(unscaled * (rope.frequency_scale * (1 - kept) + kept));
      axis[pair] = axis_of(rope, pair);
    }
  }
};

// One token's rotation, in the form that the kernel for its layout takes.
class Rotation {
 public:
  Rotation(const kernels::RowKernels& kernels, const Rope& rope) : kernels_(kernels), rope_(rope) {}

  void set_position(const Frequencies& frequencies, const int32_t* positions, uint32_t axis_stride) {
    std::array<uint32_t, Rope::kMaxRowValues> phases;
    const bool neighbours = rope_.layout == Rope::Layout::kNeighbours;
    for (uint32_t pair = 0; pair < rope_.rotated / 2; ++pair) {
      const auto position = static_cast<uint64_t>(int64_t{positions[frequencies.axis[pair] * axis_stride]});
      const auto phase = static_cast<uint32_t>(position * frequencies.turns[pair] >> 32);
      if (neighbours) {
        phases[2 * pair] = 0 - phase;
        phases[2 * pair + 1] = phase;
      } else {
        phases[pair] = phase;
      }
    }
    kernels_.cosine_sine(phases.data(), neighbours ? rope_.rotated : rope_.rotated / 2, rope_.magnitude,
                         cosines_.data(), sines_.data());
  }

  // Leaves the values that are not rotated alone.
  void apply(const float* row, float* out) const {
    if (rope_.layout == Rope::Layout::kNeighbours) {
      kernels_.rotate_neighbours(row + rope_.first, cosines_.data(), sines_.data(), rope_.rotated,
                                 out + rope_.first);
    } else {
      kernels_.rotate_halves(row + rope_.first, cosines_.data(), sines_.data(), rope_.rotated / 2,
                             out + rope_.first);
    }
  }

 private:
  Chunk cosines_;
  Chunk sines_;
  const kernels::RowKernels& kernels_;
  const Rope& rope_;
};
static_assert(kChunkValues >= Rope::kMaxRowValues);

// Null if the cache row is out of range.
std::byte* destination(Context& context, const Operands& operands, const RowIndex& at) {
  const View& out = operands[Rope::kOut];
  if (!operands[Rope::kCacheRows]) return row_at<std::byte>(out, at);
  const uint32_t cell = checked_index(context, operands[Rope::kCacheRows], at.i2, 0, 0, out.shape[1]);
  if (cell == wire::kAbsent) return nullptr;
  return out.row(cell) + at.i1 * row_bytes(out.type, operands[Rope::kInput].shape[0]);
}

void track_writes(Context& context, const Operands& operands) {
  const View& out = operands[Rope::kOut];
  if (!operands[Rope::kCacheRows]) return context.cache().wrote(out.data, out.extent());
  for (uint32_t token = 0; token < operands[Rope::kInput].shape[2]; ++token) {
    if (const std::byte* row = destination(context, operands, {0, token, 0})) {
      context.cache().wrote(row, out.bytes_per_row());
    }
  }
}

void run(Context& context, const Operands& operands) {
  const kernels::RowKernels& kernels = *context.kernels().rows;
  const auto rope = operands.params.as<Rope>();
  const View& input = operands[Rope::kInput];
  const Type out_type = operands[Rope::kOut].type;
  const uint32_t size = input.shape[0];
  const bool direct = input.type == Type::kF32 && out_type == Type::kF32 && rope.rotated == size;
  const Frequencies frequencies(rope, operands[Rope::kFrequencyDivisors]);

  parallel_for(context, input.rows(), size, [&](Interval rows) {
    Rotation rotation(kernels, rope);
    Chunk values;
    uint32_t token = wire::kAbsent;
    visit_rows(context, input.shape, rows, {&input}, [&](const RowIndex& at) {
      if (std::exchange(token, at.i2) != at.i2) {
        rotation.set_position(frequencies, operands[Rope::kPositions].row<int32_t>(0) + token,
                              input.shape[2]);
      }
      std::byte* out = destination(context, operands, at);
      if (out == nullptr) return;
      if (direct) return rotation.apply(row_at(input, at), reinterpret_cast<float*>(out));
      kernels.to_floats(input.type, row_at<std::byte>(input, at), size, values.data());
      rotation.apply(values.data(), values.data());
      kernels.from_floats(out_type, values.data(), size, out);
    });
  });
  track_writes(context, operands);
}

}  // namespace

const OpRules kRopeOp = {.name = "rope", .check = check, .run = run, .tracks_writes = true};

}  // namespace hexatile::device
