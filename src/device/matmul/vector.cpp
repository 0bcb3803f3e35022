#include "device/matmul/vector.h"

#include <algorithm>

#include "device/matmul/operands.h"
#include "device/matmul/slice_cursor.h"
#include "device/pipeline.h"
#include "device/work_stealing.h"
#include "kernels/matmul.h"
#include "kernels/rows.h"

namespace hexatile::device {
namespace {

using kernels::kMaxPanelTokens;
using tiles::kPanelRows;
using tiles::kSliceInputs;

// The first matrix of the same type, which owns the prepared activations of both.
uint32_t first_of_type(const ProjectionShape& shape, uint32_t matrix) {
  uint32_t first = 0;
  while (shape.matrices[first].type != shape.matrices[matrix].type) ++first;
  return first;
}

class VectorProjection {
 public:
  VectorProjection(Context& context, const Projection& projection, const VectorTiling& tiling)
      : context_(context),
        projection_(projection),
        tiling_(tiling),
        layout_(projection, tiling, context.target()),
        start_(projection, tiling) {
    for (uint32_t i = 0; i < projection.count; ++i) {
      while (kernel(preparer_[i]).prepare != kernel(i).prepare) ++preparer_[i];
    }
  }

  void run(const Projection* next) {
    for (uint32_t first = 0; first < projection_.tokens; first += tiling_.prepared_tokens) {
      prepared_ = {first, std::min(projection_.tokens, first + tiling_.prepared_tokens)};
      if (prepared_.size() == 1) {
        prepare(prepared_);
      } else {
        context_.parallel([&](const Worker& worker) {
          const Interval mine = share_of(prepared_.size(), worker.index, context_.threads());
          prepare({first + mine.begin, first + mine.end});
        });
      }
      if (!context_.target().is_npu()) {
        multiply_with_stealing();
        continue;
      }
      context_.parallel([&](Worker& worker) {
        multiply_own_share(worker);
        if (next != nullptr && prepared_.end == projection_.tokens)
          prefetch_weights(context_, worker, *next, tiling_);
      });
    }
  }

  // Runs some units on this thread alone, with the tokens prepared in its own part of the workspace.
  void run_on_thread(Worker& worker, Interval units, Interval tokens, bool is_prepared) {
    first_slot_ = worker.index * (tiling_.prepared_tokens / context_.threads());
    prepared_ = tokens;
    if (!is_prepared) prepare(tokens);
    multiply(worker, units, tokens);
  }

 private:
  const kernels::MatmulKernel& kernel(uint32_t matrix) const {
    return (*context_.kernels().matmul)[projection_.matrices[matrix].type];
  }
  uint32_t prepared_stride(uint32_t matrix) const {
    return kernels::prepared_bytes(projection_.matrices[preparer_[matrix]].type, projection_.inputs);
  }
  std::byte* prepared(uint32_t matrix, uint32_t token) const {
    return context_.workspace(layout_.prepared[preparer_[matrix]]) +
           (first_slot_ + token - prepared_.begin) * prepared_stride(matrix);
  }

  // The prepared tokens go to the kernels in groups of nearly equal size.
  uint32_t groups() const { return ceil_div(prepared_.size(), kMaxPanelTokens); }
  Interval group(uint32_t index) const {
    const Interval tokens = share_of(prepared_.size(), index, groups());
    return {prepared_.begin + tokens.begin, prepared_.begin + tokens.end};
  }

  void prepare(Interval tokens) const {
    for (uint32_t token = tokens.begin; token < tokens.end; ++token) {
      if (token + 1 < tokens.end)
        platform::prefetch(projection_.token(token + 1), projection_.inputs * sizeof(float));
      for (uint32_t i = 0; i < projection_.count; ++i) {
        if (preparer_[i] == i)
          kernel(i).prepare(projection_.token(token), projection_.inputs, prepared(i, token));
      }
    }
  }

  // On the NPU each thread has a fixed share. That is one sequential stream, which an earlier command can
  // prefetch.
  void multiply_own_share(Worker& worker) {
    const Interval units = share_of(start_.units(), worker.index, context_.threads());
    for (uint32_t index = 0; index < groups(); ++index) multiply(worker, units, group(index));
  }

  // Out of line, to keep the large WorkStealing object off the DSP's stack.
  [[gnu::noinline]] void multiply_with_stealing() {
    WorkStealing runs(groups(), start_.units(), context_.threads());
    context_.parallel([&](Worker& worker) {
      runs.take(worker.index, [&](uint32_t index, Interval units) { multiply(worker, units, group(index)); });
    });
  }

  void multiply(Worker& worker, Interval units, Interval tokens) {
    SliceCursor fetched = start_;
    const uint32_t slices = fetched.seek(units);
    SliceCursor at = fetched;
    Ring ring{.slot_bytes = tiling_.slot_bytes, .slots = tiling_.slots};
    if (context_.target().is_npu())
      ring.memory = context_.scratch(layout_.rings + worker.index * ring.slots * ring.slot_bytes);
    stream(
        context_, worker, ring, slices, [&](uint32_t) { return fetched.take_block(); },
        [&](uint32_t, const Staged& staged) {
          multiply_slice(worker, at, at.tiled() ? staged.data : pack(worker, at), tokens);
          at.advance();
        });
  }

  const std::byte* pack(const Worker& worker, const SliceCursor& at) const {
    std::byte* slice = context_.workspace(layout_.packed + worker.index * tiling_.slot_bytes);
    tiles::pack_panel(at.type(), at.panel() + row_bytes(at.type(), at.first_input()),
                      projection_.data[at.matrix()].weight_stride, at.rows(), at.inputs(), slice);
    return slice;
  }

  void multiply_slice(const Worker& worker, const SliceCursor& at, const std::byte* slice,
                      Interval tokens) const {
    float* first_sums = context_.scratch<float>(layout_.sums + worker.index * 2 * kSumsBytes);
    const bool is_up = projection_.glu && at.matrix() == 1;
    float* sums = is_up ? first_sums + size_t{kMaxPanelTokens} * kPanelRows : first_sums;
    if (at.first_input() == 0) {
      context_.kernels().rows->unary({wire::Unary::Kind::kFill}, sums, tokens.size() * kPanelRows, sums);
    }
    kernel(at.matrix())
        .multiply({.panel = slice,
                   .first_input = at.first_input(),
                   .inputs = at.inputs(),
                   .total_inputs = projection_.inputs,
                   .prepared = prepared(at.matrix(), tokens.begin),
                   .prepared_stride = prepared_stride(at.matrix()),
                   .tokens = tokens.size(),
                   .sums = sums});
    if (!at.ends_panel() || (projection_.glu && !is_up)) return;
    for (uint32_t i = 0; i < tokens.size(); ++i) {
      store_sums(context_, projection_, is_up ? 0 : at.matrix(), tokens.begin + i, at.first_row(), at.rows(),
                 first_sums + i * kPanelRows, is_up ? sums + i * kPanelRows : nullptr);
    }
  }

  Context& context_;
  const Projection& projection_;
  const VectorTiling tiling_;
  const VectorLayout layout_;
  const SliceCursor start_;
  // For each matrix, the first matrix that takes its tokens in the same form.
  std::array<uint32_t, wire::Matmul::kMaxMatrices> preparer_{};
  Interval prepared_;
  uint32_t first_slot_ = 0;  // where prepared_ starts in the workspace, in tokens
};

}  // namespace

uint32_t min_slot_bytes(const ProjectionShape& shape) {
  size_t bytes = 0;
  for (uint32_t i = 0; i < shape.count; ++i) {
    bytes = std::max(bytes, tiles::panel_bytes(shape.matrices[i].type, kSliceInputs));
  }
  return static_cast<uint32_t>(bytes);
}

VectorLayout::VectorLayout(const ProjectionShape& shape, const VectorTiling& tiling, const Target& target) {
  Allocator scratch;
  Allocator workspace;
  if (target.is_npu()) rings = scratch.take(uint64_t{target.threads} * tiling.slots * tiling.slot_bytes);
  sums = scratch.take(uint64_t{target.threads} * 2 * kSumsBytes);
  bool untiled = false;
  for (uint32_t i = 0; i < shape.count; ++i) {
    const ProjectionShape::Matrix& matrix = shape.matrices[i];
    untiled |= matrix.tiled_rows != matrix.rows;
    const uint32_t owner = first_of_type(shape, i);
    const uint64_t bytes =
        uint64_t{tiling.prepared_tokens} * kernels::prepared_bytes(matrix.type, shape.inputs);
    prepared[i] = owner == i ? workspace.take(bytes) : prepared[owner];
  }
  if (untiled) packed = workspace.take(uint64_t{target.threads} * tiling.slot_bytes);
  footprint = {scratch.used(), workspace.used()};
}

Footprint vector_footprint(const ProjectionShape& shape, const VectorTiling& tiling, const Target& target) {
  if (tiling.prepared_tokens == 0 || tiling.prepared_tokens > shape.tokens || tiling.slots == 0 ||
      tiling.slots > Ring::kMaxSlots || tiling.slot_bytes % kVectorBytes != 0 ||
      tiling.slot_bytes < min_slot_bytes(shape) ||
      (shape.in_place && tiling.prepared_tokens < shape.tokens)) {
    return kNeverFits;
  }
  return VectorLayout(shape, tiling, target).footprint;
}

void project_on_vectors(Context& context, const Projection& projection, const VectorTiling& tiling,
                        const Projection* next) {
  VectorProjection(context, projection, tiling).run(next);
  track_stored_sums(context, projection);
}

bool project_series(Context& context, const ProjectionShape& shape, const ProjectionSeries& series,
                    VectorTiling tiling, uint32_t workspace_bytes) {
  if (context.target().is_npu() || shape.in_place || series.size() < 2) return false;
  const uint32_t group_tokens = std::min(tiling.prepared_tokens, kMaxPanelTokens);
  tiling.prepared_tokens = group_tokens * context.threads();
  if (VectorLayout(shape, tiling, context.target()).footprint.workspace_bytes > workspace_bytes) return false;

  const auto groups_of = [&](uint32_t member) { return ceil_div(series.tokens(member), group_tokens); };
  uint32_t groups = 0;
  for (uint32_t member = 0; member < series.size(); ++member) groups += groups_of(member);
  WorkStealing runs(groups, SliceCursor(series.projection(0), tiling).units(), context.threads());
  context.parallel([&](Worker& worker) {
    uint32_t member = 0;
    uint32_t first_group = 0;  // of that member
    uint32_t prepared_group = groups;
    runs.take(worker.index, [&](uint32_t group, Interval units) {
      while (group < first_group) first_group -= groups_of(--member);
      while (group >= first_group + groups_of(member)) first_group += groups_of(member++);
      const Projection projection = series.projection(member);
      const Interval tokens = share_of(series.tokens(member), group - first_group, groups_of(member));
      VectorProjection(context, projection, tiling)
          .run_on_thread(worker, units, tokens, group == prepared_group);
      prepared_group = group;
    });
  });
  return true;
}

void prefetch_weights(const Context& context, Worker& worker, const Projection& projection,
                      const VectorTiling& tiling) {
  SliceCursor cursor(projection, tiling);
  const uint32_t slices = cursor.seek(share_of(cursor.units(), worker.index, context.threads()));
  prefetch_stream(context, worker, slices, [&](uint32_t) { return cursor.take_block(); });
}

}  // namespace hexatile::device
