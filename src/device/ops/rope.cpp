#include <optional>
#include <utility>

#include "device/ops/indices.h"
#include "device/ops/rope_angles.h"
#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Rope;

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
  const View& angles = operands[Rope::kAngles];
  if (!is_float(input.type) || !input.is(input.type)) return "the input must be float rows";
  if (input.shape[0] > Rope::kMaxRowValues) return "heads are limited to 1024 values";
  if (rope.rotated % 2 != 0 || uint64_t{rope.first} + rope.rotated > input.shape[0]) {
    return "the rotated values are not pairs within a row";
  }
  if (!angles) {
    if (const char* reason = check_angles(operands, input.shape[2])) return reason;
  } else if (!angles.is(Type::kF32) ||
             angles.shape != std::array{2 * rope.angles(), 1U, input.shape[2], 1U} ||
             operands[Rope::kCacheRows]) {
    return "the angles do not match the input";
  }
  return check_output(operands);
}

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

void rotate_rows(const kernels::RowKernels& kernels, const Rope& rope, kernels::RowBatch batch,
                 const kernels::Angles& angles) {
  for (uint32_t row = 0; row < batch.rows && rope.rotated != batch.size && batch.x != batch.out; ++row)
    kernels.to_floats(Type::kF32, reinterpret_cast<const std::byte*>(batch.x + row * batch.x_stride),
                      batch.size, batch.out + row * batch.out_stride);
  batch = {batch.x + rope.first, batch.out + rope.first, rope.rotated,
           batch.rows,           batch.x_stride,         batch.out_stride};
  (rope.layout == Rope::Layout::kNeighbours ? kernels.rotate_neighbours : kernels.rotate_halves)(batch,
                                                                                                 angles);
}

void run(Context& context, const Operands& operands) {
  const kernels::RowKernels& kernels = *context.kernels().rows;
  const auto rope = operands.params.as<Rope>();
  const View& input = operands[Rope::kInput];
  const Type out_type = operands[Rope::kOut].type;
  const uint32_t size = input.shape[0];
  const bool direct = input.type == Type::kF32 && out_type == Type::kF32 && !operands[Rope::kCacheRows];
  // A step's tile has many tokens and few heads, so its kernel runs along the tokens.
  if (const View& angles = operands[Rope::kAngles];
      angles && direct && context.is_parallel() && input.shape[2] > input.shape[1]) {
    const View& out = operands[Rope::kOut];
    for (uint32_t head = 0; head < input.shape[1]; ++head) {
      const float* first = angles.row<float>(0);
      rotate_rows(kernels, rope,
                  {input.row<float>(head), out.row<float>(head), size, input.shape[2], input.stride[2] / 4,
                   out.stride[2] / 4},
                  {first, first + rope.angles(), angles.stride[2] / 4});
    }
    return;
  }
  std::optional<RopeAngles> own_angles;
  if (!operands[Rope::kAngles]) own_angles.emplace(operands, input.shape[2]);

  parallel_for(context, input.rows(), size, [&](Interval rows) {
    std::array<Chunk, 2> written;
    Chunk values;
    for (uint32_t row = rows.begin, heads = 0; row < rows.end; row += heads) {
      RowIndex at = RowIndex::of(row, input.shape);
      heads = std::min(input.shape[1] - at.i1, rows.end - row);
      if (input.in_dram() && context.target().is_npu())
        platform::prefetch(row_at<std::byte>(input, at),
                           (heads - 1) * input.stride[1] + input.bytes_per_row());
      auto* angles = reinterpret_cast<float*>(&written);
      if (own_angles) {
        own_angles->write(kernels, at.i2, angles);
      } else {
        angles = operands[Rope::kAngles].row<float>(0, at.i2);
      }
      if (direct) {
        const View& out = operands[Rope::kOut];
        rotate_rows(kernels, rope,
                    {row_at(input, at), row_at(out, at), size, heads, input.stride[1] / 4, out.stride[1] / 4},
                    {angles, angles + rope.angles()});
      }
      for (const uint32_t end = at.i1 + heads; !direct && at.i1 < end; ++at.i1) {
        std::byte* out = destination(context, operands, at);
        if (out == nullptr) continue;
        kernels.to_floats(input.type, row_at<std::byte>(input, at), size, values.data());
        rotate_rows(kernels, rope, {values.data(), values.data(), size}, {angles, angles + rope.angles()});
        kernels.from_floats(out_type, values.data(), size, out);
      }
      if (row / 1024 != (row + heads) / 1024) context.report_progress();
    }
  });
  track_writes(context, operands);
}

}  // namespace

const OpRules kRopeOp = {
    .name = "rope", .check = check, .run = run, .separable = Separable::kByRows, .tracks_writes = true};

}  // namespace hexatile::device
