#include <bit>

#include "device/attention/matrix.h"
#include "device/context.h"
#include "device/op.h"

namespace hexatile::device {
namespace {

using attention::Problem;
using attention::Tiling;
using wire::Attention;

constexpr uint32_t kMaxHeadSize = 1024;

bool is_cache(const View& view) {
  return view.is(view.type) && (is_float(view.type) || is_quantised(view.type)) &&
         (view.shape[1] == 1 || view.stride[1] >= view.bytes_per_row());
}

// Whether the strides ascend, so that no two rows share memory.
bool has_separate_rows(const View& view) {
  uint64_t bytes = view.bytes_per_row();
  for (uint32_t axis = 1; axis < 4; ++axis) {
    if (view.shape[axis] == 1) continue;
    if (view.stride[axis] < bytes) return false;
    bytes += uint64_t{view.stride[axis]} * (view.shape[axis] - 1);
  }
  return true;
}

const char* check(const Operands& operands) {
  const View& out = operands[Attention::kOut];
  const View& query = operands[Attention::kQuery];
  const View& keys = operands[Attention::kKeys];
  const View& values = operands[Attention::kValues];
  const View& mask = operands[Attention::kMask];
  const View& sinks = operands[Attention::kSinks];
  if (!query.is(Type::kF32) || !(out.is(Type::kF32) || out.is(Type::kBF16)))
    return "the queries must be rows of F32, and the output of F32 or BF16";
  if (!is_cache(keys) || !is_cache(values))
    return "the keys and values must be untiled rows of floats or quants";
  if (keys.shape[0] > kMaxHeadSize || values.shape[0] > kMaxHeadSize) return "the head size is above 1024";

  const auto [key_size, tokens, heads, sequences] = query.shape;
  if (keys.shape[0] != key_size) return "the queries and keys differ in head size";
  if (keys.shape[1] != values.shape[1] || keys.shape[2] != values.shape[2]) {
    return "the keys and values differ in cells or heads";
  }
  if (heads % keys.shape[2] != 0 || sequences % keys.shape[3] != 0 || sequences % values.shape[3] != 0) {
    return "the cache's heads and sequences must divide those of the queries";
  }
  if (out.shape != std::array{values.shape[0], heads, tokens, sequences} || !has_separate_rows(out)) {
    return "the output must be [value size, heads, tokens, sequences], in that order in memory";
  }
  if (mask && (!mask.is(Type::kF16) || mask.shape[0] < keys.shape[1] || mask.shape[1] < tokens)) {
    return "the mask must have a row of F16 for each token, with a value for each cell";
  }
  if (sinks && (!sinks.is(Type::kF32) || sinks.shape[0] < heads))
    return "the sinks must be an F32 for each head";
  const auto params = operands.params.as<Attention>();
  const auto can_rotate = [](uint32_t run, uint32_t size, uint32_t longest) {
    return run == 0 ||
           (std::has_single_bit(run) && run >= kernels::kOutRotation && run <= longest && size % run == 0);
  };
  if (!can_rotate(params.query_rotation, key_size, kernels::kMaxRotation) ||
      !can_rotate(params.out_rotation, values.shape[0], kernels::kOutRotation))
    return "a head cannot be rotated in runs of this length";
  for (const View* input : {&query, &keys, &values, &mask, &sinks}) {
    if (out.overlaps(*input)) return "the output overlaps an input";
  }
  return nullptr;
}

Footprint footprint(const Operands& operands, const Target& target) {
  const Problem problem(operands);
  const auto tiling = operands.tuning.as<Tiling>();
  const Footprint vector = vector_footprint(problem, tiling.vector, target);
  if (operands.kernel != wire::Kernel::kHmx) return problem.rotates() ? kNeverFits : vector;
  return larger_of(vector, matrix_footprint(problem, tiling.matrix, target));
}

void run(Context& context, const Operands& operands) {
  const Problem problem(operands);
  context.cache().before_dma_read(problem.keys.data, problem.keys.extent());
  context.cache().before_dma_read(problem.values.data, problem.values.extent());
  const auto tiling = operands.tuning.as<Tiling>();
  if (operands.kernel == wire::Kernel::kHmx && attend_on_matrix_unit(context, problem, tiling.matrix)) return;
  attend_on_vectors(context, problem, tiling.vector);
}

}  // namespace

constinit const OpRules kAttentionOp = {
    .name = "attention", .check = check, .run = run, .footprint = footprint};

}  // namespace hexatile::device
