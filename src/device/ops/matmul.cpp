#include <algorithm>

#include "device/matmul/experts.h"
#include "device/matmul/hmx.h"
#include "device/matmul/operands.h"
#include "device/matmul/vector.h"
#include "device/ops/indices.h"
#include "kernels/rows.h"

namespace hexatile::device {
namespace {

const char* check(const Operands& operands) { return MatmulOperands(operands).check(); }

Footprint footprint(const Operands& operands, const Target& target) {
  const MatmulOperands matmul(operands);
  const auto tiling = matmul.tiling();
  const ProjectionShape shape = matmul.shape();
  const bool on_hmx = tiling.on_hmx(shape.tokens);
  if (on_hmx != (operands.kernel == wire::Kernel::kHmx)) return kNeverFits;
  Footprint needs = on_hmx ? HmxLayout(shape, tiling.hmx, target).footprint : Footprint{};
  // An expert with few tokens runs on the vector unit, even under the HMX kernel.
  if (!on_hmx || matmul.expert_ids())
    needs = larger_of(needs, vector_footprint(shape, tiling.vector, target));
  needs.workspace_bytes = saturating_add(needs.workspace_bytes, matmul.expert_table_bytes());
  return needs;
}

// Returns whether it ran on HMX.
bool project(Context& context, const Projection& projection, const MatmulTiling& tiling,
             const Projection* next = nullptr) {
  const bool on_hmx = tiling.on_hmx(projection.tokens);
  if (on_hmx) {
    project_on_hmx(context, projection, tiling.hmx);
  } else {
    project_on_vectors(context, projection, tiling.vector, next);
  }
  return on_hmx;
}

bool run_batches(Context& context, const MatmulOperands& matmul, const MatmulTiling& tiling) {
  const ProjectionSeries batches(matmul);
  if (project_series(context, matmul.shape(), batches, tiling.vector, context.target().workspace_bytes))
    return false;
  for (uint32_t batch = 0; batch < batches.size(); ++batch)
    project(context, batches.projection(batch), tiling);
  return tiling.on_hmx(batches.tokens(0));
}

// Each chosen expert is read once, for all its tokens. Returns whether any ran on HMX.
bool run_experts(Context& context, const MatmulOperands& matmul, const MatmulTiling& tiling) {
  const uint32_t experts = matmul.weights().shape[2];
  const uint32_t max_tokens = matmul.shape().tokens;
  const uint32_t table =
      context.target().workspace_bytes - static_cast<uint32_t>(matmul.expert_table_bytes());
  const ExpertGroups groups(context, matmul.expert_ids(), matmul.input(), experts, context.workspace(table));
  if (project_series(context, matmul.shape(), ProjectionSeries(matmul, &groups), tiling.vector, table))
    return false;
  bool any_on_hmx = false;
  for (uint32_t expert = groups.next_used(0); expert < experts;) {
    const uint32_t following = groups.next_used(expert + 1);
    const bool prefetches = following < experts && !tiling.on_hmx(groups.tokens_of(following).size());
    const Projection next = prefetches ? matmul.projection(following, 0, 0, 0) : Projection{};
    Projection projection = matmul.projection(expert, 0, 0, 0);
    // The loop repeats only if a token chose this expert twice.
    for (auto indices = groups.tokens_of(expert); !indices.empty();) {
      projection.indices = indices.data();
      projection.tokens = std::min(static_cast<uint32_t>(indices.size()), max_tokens);
      indices = indices.subspan(projection.tokens);
      any_on_hmx |= project(context, projection, tiling, prefetches && indices.empty() ? &next : nullptr);
    }
    expert = following;
  }
  return any_on_hmx;
}

// Zeroes the outputs for the expert id -1. They get no bias either, and every GLU of zeros is zero.
void clear_unchosen(Context& context, const MatmulOperands& matmul) {
  const View& ids = matmul.expert_ids();
  for (uint32_t token = 0; token < ids.shape[1]; ++token) {
    for (uint32_t choice = 0; choice < ids.shape[0]; ++choice) {
      if (!chooses_no_expert(ids, choice, token)) continue;
      for (uint32_t matrix = 0; matrix < matmul.count() && matmul.out(matrix); ++matrix) {
        const View& out = matmul.out(matrix);
        auto* row = out.row<float>(choice, token);
        context.kernels().rows->unary({wire::Unary::Kind::kFill}, row, out.shape[0], row);
        context.cache().wrote(row, out.shape[0] * sizeof(float));
      }
    }
  }
}

void run(Context& context, const Operands& operands) {
  const MatmulOperands matmul(operands);
  for (uint32_t i = 0; i < matmul.count(); ++i) {
    const View& weights = matmul.weights(i);
    if ((weights.flags & wire::kConstant) == 0)
      context.cache().before_dma_read(weights.data, weights.extent());
  }
  const bool on_hmx = (matmul.expert_ids() ? run_experts : run_batches)(context, matmul, matmul.tiling());
  if (matmul.expert_ids()) clear_unchosen(context, matmul);
  (on_hmx ? context.counters().matrix_matmuls : context.counters().vector_matmuls) += matmul.count();
}

void prefetch(Context& context, const Operands& operands) {
  const MatmulOperands matmul(operands);
  const auto tiling = matmul.tiling();
  // The chosen experts are not known yet, and the HMX kernel fetches for itself.
  if (matmul.expert_ids() || operands.kernel == wire::Kernel::kHmx) return;
  for (uint32_t i = 0; i < matmul.count(); ++i) {
    if ((matmul.weights(i).flags & wire::kConstant) == 0) return;
  }
  const Projection first = matmul.projection(0, 0, 0, 0);
  context.parallel([&](Worker& worker) { prefetch_weights(context, worker, first, tiling.vector); });
}

}  // namespace

const OpRules kMatmulOp = {.name = "matmul",
                           .outputs = wire::Matmul::kMaxMatrices,
                           .check = check,
                           .run = run,
                           .footprint = footprint,
                           .prefetch = prefetch,
                           .tracks_writes = true};

}  // namespace hexatile::device
