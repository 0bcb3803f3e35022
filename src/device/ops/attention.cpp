#include <algorithm>

#include "device/attention/matrix.h"
#include "device/attention/vector.h"
#include "device/context.h"
#include "device/op.h"

namespace hexatile::device {
namespace {

using attention::Problem;
using wire::Attention;

constexpr uint32_t kMaxHeadSize = 1024;

// The vector units also take over from HMX when the data is beyond FP16's reach.
struct Tiling {
  attention::VectorTiling vector;
  attention::MatrixTiling matrix;
};

bool is_cache(const View& view) {
  return view.is(view.type) && (is_float(view.type) || is_quantised(view.type)) &&
         (view.shape[1] == 1 || view.stride[1] >= view.bytes_per_row());
}

// Whether no two rows share memory, their strides being in ascending order.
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
  if (!out.is(Type::kF32) || !query.is(Type::kF32)) return "the queries and the output must be rows of F32";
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
  for (const View* input : {&query, &keys, &values, &mask, &sinks}) {
    if (out.overlaps(*input)) return "the output overlaps an input";
  }
  return nullptr;
}

wire::Tuning tune(const Operands& operands, const Target& target) {
  const Problem problem(operands);
  return wire::Tuning::of(Tiling{solve_vector_tiling(problem, target), solve_matrix_tiling(problem, target)});
}

Footprint footprint(const Operands& operands, const Target& target) {
  const Problem problem(operands);
  const auto tiling = operands.tuning.as<Tiling>();
  const Footprint vector = vector_footprint(problem, tiling.vector, target);
  const Footprint matrix =
      tiling.matrix.heads != 0 ? matrix_footprint(problem, tiling.matrix, target) : vector;
  return {std::max(vector.scratch_bytes, matrix.scratch_bytes),
          std::max(vector.workspace_bytes, matrix.workspace_bytes)};
}

void run(Context& context, const Operands& operands) {
  const Problem problem(operands);
  context.cache().before_dma_read(problem.keys.data, problem.keys.extent());
  context.cache().before_dma_read(problem.values.data, problem.values.extent());
  const auto tiling = operands.tuning.as<Tiling>();
  if (tiling.matrix.heads != 0 && attend_on_matrix_unit(context, problem, tiling.matrix)) return;
  attend_on_vectors(context, problem, tiling.vector);
}

}  // namespace

constinit const OpRules kAttentionOp = {
    .name = "attention", .check = check, .run = run, .tune = tune, .footprint = footprint};

}  // namespace hexatile::device
