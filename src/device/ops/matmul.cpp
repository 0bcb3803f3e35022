#include "device/matmul/hmx.h"
#include "device/matmul/schedule.h"
#include "device/matmul/vector.h"
#include "device/ops/indices.h"
#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using wire::Matmul;

const char* check(const Operands& operands) { return MatmulOperands(operands).check(); }

Footprint footprint(const Operands& operands, const Target& target) {
  const MatmulOperands matmul(operands);
  Footprint needs = operands.kernel != wire::Kernel::kVector ? hmx_footprint(operands, target)
                    : matmul.needs_hmx() ? kNeverFits
                                         : vector_footprint(matmul.shape(), matmul.tiling().vector, target);
  needs.workspace_bytes = saturating_add(needs.workspace_bytes, ExpertGroups::table_bytes(operands));
  return needs;
}

void clear(const Context& context, std::byte* row, uint32_t bytes) {
  if (reinterpret_cast<uintptr_t>(row) % 4 != 0 || bytes % 4 != 0)
    return static_cast<void>(__builtin_memset(row, 0, bytes));
  auto* values = reinterpret_cast<float*>(row);
  context.kernels().rows->unary({wire::Unary::Kind::kFill}, values, bytes / 4, values);
}

// Zeroes the outputs for the expert id -1. They get no bias either, and every GLU of zeros is zero.
void clear_unchosen(Context& context, const MatmulOperands& matmul) {
  const View& ids = matmul.expert_ids();
  const ExpertGroups groups(context, matmul.all());
  const auto last = groups.tokens_of(matmul.weights().shape[2] - 1);
  if (last.data() + last.size() == groups.tokens_of(0).data() + ids.shape[0] * ids.shape[1]) return;
  for (uint32_t token = 0; token < ids.shape[1]; ++token) {
    for (uint32_t choice = 0; choice < ids.shape[0]; ++choice) {
      for (uint32_t matrix = 0; matrix < matmul.outputs() && chooses_no_expert(ids, choice, token);
           ++matrix) {
        const View& out = matmul.out(matrix);
        clear(context, out.row(choice, token), out.bytes_per_row());
        context.cache().wrote(out.row(choice, token), out.bytes_per_row());
      }
    }
  }
}

// DMA reads the tiled weights, and for HMX the tokens and results too. All else goes through the cache.
void prepare_cache(CacheTracker& cache, const MatmulOperands& matmul) {
  const bool on_hmx = matmul.all().kernel != wire::Kernel::kVector;
  for (uint32_t slot = Matmul::kWeights; slot < wire::kSlots; ++slot) {
    const View& view = matmul.all()[slot];
    if (!view || !view.in_dram()) continue;
    const bool is_weights = slot < Matmul::kBias;
    const bool by_dma = is_weights || (on_hmx && (slot == Matmul::kInput || slot == Matmul::kResidual));
    if (by_dma && (view.flags & wire::kConstant) == 0) cache.before_dma_read(view.data, view.extent());
    if (is_weights ? tiled_rows(view) == view.shape[1] : by_dma) continue;
    const uint32_t skipped = is_weights ? tiled_rows(view) * view.stride[1] : 0;
    cache.read(view.data + skipped, view.extent() - skipped);
    platform::prefetch(view.data + skipped, view.extent() - skipped);
  }
}

void run(Context& context, const Operands& operands) {
  const MatmulOperands matmul(operands);
  const bool on_hmx = operands.kernel != wire::Kernel::kVector;
  const bool on_npu = context.target().is_npu();
  if (on_npu) prepare_cache(context.cache(), matmul);
  if (matmul.expert_ids()) ExpertGroups(context, operands).sort(context, operands);
  if (const View& out = matmul.out(); matmul.expert_weights())
    for_each_row(context, out.shape, {}, [&](const RowIndex& at) {
      clear(context, row_at<std::byte>(out, at), out.bytes_per_row());
    });

  (on_hmx ? multiply_on_hmx : on_npu ? multiply_on_hvx : multiply_on_cpu)(context, operands);

  for (uint32_t i = 0; i < matmul.outputs() && (!on_hmx || matmul.expert_weights()); ++i)
    context.cache().wrote(matmul.out(i).data, matmul.out(i).extent());
  if (matmul.expert_ids() && !matmul.expert_weights()) clear_unchosen(context, matmul);
  wire::Counters& counters = context.counters();
  (on_hmx ? counters.matrix_matmuls : counters.vector_matmuls) += matmul.count();
  if (operands.kernel == wire::Kernel::kIntegerHmx) counters.integer_matmuls += matmul.count();
}

}  // namespace

const OpRules kMatmulOp = {.name = "matmul",
                           .outputs = Matmul::kMaxMatrices,
                           .check = check,
                           .run = run,
                           .footprint = footprint,
                           .open_stream = open_weight_stream,
                           .streamed_slots = 7U << Matmul::kWeights | 1U << Matmul::kExpertIds,
                           .tracks_writes = true,
                           .tracks_reads = true};

}  // namespace hexatile::device
