#include "device/recurrent/delta_net.h"

#include "device/hmx_queue.h"
#include "device/ops/rows.h"

namespace hexatile::device {
namespace {

using kernels::DeltaChunkKernels;
using kernels::DeltaSteps;
using recurrent::Part;
using recurrent::ScanShape;
using recurrent::Span;
using wire::DeltaNet;
using wire::Recurrence;
using Shape = std::array<uint32_t, 4>;

// After its chunks, the HMX kernel takes at least this many tokens in F32. Under strong gates the last tokens
// make up nearly all of the state, which ggml's suite then expects with less error than FP16 leaves.
constexpr uint32_t kMinPreciseTokens = 2;

bool has_gate_per_key(const Operands& operands) { return operands[DeltaNet::kGate].shape[0] != 1; }

const char* check(const Operands& operands) {
  for (uint32_t slot = DeltaNet::kValue; slot <= DeltaNet::kBeta; ++slot) {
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
  const Shape& gate = operands[DeltaNet::kGate].shape;
  if ((gate != scalars && gate != value.shape) || operands[DeltaNet::kBeta].shape != scalars) {
    return "gate and beta do not match the value";
  }
  if (!are_matching_f32(operands[Recurrence::kOut], value)) return "the output does not match the value";
  return recurrent::check_states(operands, uint64_t{size} * size * heads, sequences);
}

Footprint footprint(const Operands& operands, const Target& target) {
  if (operands.kernel == wire::Kernel::kHmx && !recurrent::can_run_in_chunks(operands)) return kNeverFits;
  return recurrent::delta_net_shape(operands, target).footprint(operands, target);
}

// One thread's work. A part is some of one head's values, with their rows of the state.
class HeadRunner {
 public:
  HeadRunner(Context& context, const Operands& operands, const ScanShape& shape, Worker& worker)
      : context_(context),
        operands_(operands),
        kernels_(*context.kernels().recurrent),
        worker_(worker),
        norm_(operands.params.as<DeltaNet>().norm),
        size_(operands[DeltaNet::kValue].shape[0]),
        part_values_(shape.state_bytes / sizeof(float) / size_),
        head_parts_(ceil_div(size_, part_values_)) {}

  Part describe(uint32_t sequence, uint32_t index) const {
    const uint32_t head = index / head_parts_;
    const uint32_t first = (index - head * head_parts_) * part_values_;
    const uint32_t value_bytes = std::min(part_values_, size_ - first) * sizeof(float);
    const uint32_t sequences = operands_[DeltaNet::kValue].shape[3];
    const auto rows = [&](uint32_t slot, uint32_t column = 0) {
      const View& view = operands_[slot];
      const uint32_t shared = view.shape[3] == sequences ? sequence : sequence / (sequences / view.shape[3]);
      return kernels::FloatRows{view.row(wrap(head, view.shape[1]), 0, shared) + column * sizeof(float),
                                view.stride[2]};
    };
    const uint32_t row_bytes = size_ * sizeof(float);
    return {.inputs = {rows(DeltaNet::kValue, first), rows(DeltaNet::kQuery), rows(DeltaNet::kKey),
                       rows(DeltaNet::kGate), rows(DeltaNet::kBeta)},
            .input_bytes = {value_bytes, row_bytes, row_bytes, row_bytes},
            .out = rows(Recurrence::kOut, first),
            .state_offset = (head * size_ + first) * row_bytes,
            .state_bytes = value_bytes * size_};
  }

  void compute(const Span& span) {
    const auto& [value, query, key, gate, beta] = span.part.inputs;
    const DeltaSteps steps{value,
                           query,
                           key,
                           gate,
                           beta,
                           span.part.out,
                           span.tokens,
                           size_,
                           span.part.input_bytes[0] / uint32_t{sizeof(float)},
                           has_gate_per_key(operands_),
                           norm_,
                           span.state};
    if (span.is_first)
      in_chunks_ = operands_.kernel == wire::Kernel::kHmx &&
                   kernels_.delta_chunks->begin(span.state, span.kernel_memory);
    // Once a chunk is out of FP16's range, the rest of the head runs in F32.
    const bool is_done = in_chunks_ && run_chunk(steps, span.kernel_memory);
    if (in_chunks_ && (!is_done || span.is_last_long)) {
      kernels_.delta_chunks->end(span.state, span.kernel_memory);
      in_chunks_ = false;
    }
    if (!is_done) kernels_.delta_steps(steps);
  }

 private:
  bool run_chunk(const DeltaSteps& chunk, std::byte* tiles) const {
    const DeltaChunkKernels& kernels = *kernels_.delta_chunks;
    HmxQueue& hmx = context_.hmx();
    if (!kernels.pack_keys(chunk, tiles)) return false;
    const HmxQueue::Ticket keys = hmx.push(kernels.multiply_keys, tiles);
    kernels.pack_values(chunk, tiles);
    hmx.wait(keys);
    kernels.solve(tiles);
    hmx.wait(hmx.push(kernels.multiply_values, tiles));
    kernels.finish(chunk, tiles);
    ++worker_.counters.matrix_delta_chunks;
    return true;
  }

  Context& context_;
  const Operands& operands_;
  const kernels::RecurrentKernels& kernels_;
  Worker& worker_;
  const DeltaNet::Norm norm_;
  const uint32_t size_;
  const uint32_t part_values_;
  const uint32_t head_parts_;
  bool in_chunks_ = false;
};

void run(Context& context, const Operands& operands) {
  const ScanShape shape = recurrent::delta_net_shape(operands, context.target());
  const bool oldest_first = operands.params.as<DeltaNet>().oldest_snapshot_first != 0;
  recurrent::scan(context, operands, shape, oldest_first, [&](recurrent::Scan& scan, Worker& worker) {
    HeadRunner runner(context, operands, shape, worker);
    scan.run([&](uint32_t sequence, uint32_t part) { return runner.describe(sequence, part); },
             [&](const Span& span) { runner.compute(span); });
  });
}

}  // namespace

bool recurrent::can_run_in_chunks(const Operands& operands) {
  return operands[DeltaNet::kValue].shape[0] == kernels::kDeltaHeadSize && !has_gate_per_key(operands);
}

ScanShape recurrent::delta_net_shape(const Operands& operands, const Target& target) {
  const auto [size, heads, tokens, sequences] = operands[DeltaNet::kValue].shape;
  const uint32_t snapshots = operands[Recurrence::kNewState].shape[2];
  const uint32_t row_bytes = size * sizeof(float);
  ScanShape shape{.sequences = sequences,
                  .parts = heads,
                  .tokens = tokens,
                  .snapshots = snapshots,
                  .span_tokens = std::min(tokens, 8U),
                  .single_tokens = snapshots - 1,
                  .staged_inputs = has_gate_per_key(operands) ? 4U : 3U,
                  .row_bytes = row_bytes,
                  .state_bytes = size * row_bytes};
  if (operands.kernel == wire::Kernel::kHmx) {
    shape.span_tokens = DeltaChunkKernels::kTokens;
    shape.single_tokens = std::max(shape.single_tokens, kMinPreciseTokens);
    shape.kernel_bytes = DeltaChunkKernels::kTileBytes;
    return shape;
  }
  // Small parts start DMA sooner and share the work more evenly, but each prepares every key and query again.
  for (uint32_t values = (tokens > 16 ? 4 : 2) * kernels::kDeltaValueBlock;; values /= 2) {
    shape.parts = heads * ceil_div(size, values);
    shape.state_bytes = std::min(size, values) * row_bytes;
    const bool is_shared_out =
        shape.threads(target) == target.threads && uint64_t{sequences} * shape.parts >= target.threads;
    if (is_shared_out || values == kernels::kDeltaValueBlock) return shape;
  }
}

const OpRules kDeltaNetOp = {.name = "delta_net",
                             .outputs = 2,
                             .check = check,
                             .run = run,
                             .footprint = footprint,
                             .tracks_writes = true};

}  // namespace hexatile::device
