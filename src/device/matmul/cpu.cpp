// The vector kernel on the CPU engine, whose threads read weights in place and steal work from each other.
#include <algorithm>
#include <utility>

#include "device/matmul/slice_cursor.h"
#include "device/matmul/vector.h"
#include "device/work_stealing.h"

namespace hexatile::device {
namespace {

using kernels::kMaxPanelTokens;

void multiply_units(Context& context, const Worker& worker, const VectorSteps& steps,
                    const Projection& projection, SliceCursor at, Interval units, Interval tokens,
                    uint32_t first_place) {
  for (uint32_t slices = at.seek(units); slices != 0; --slices, at.advance()) {
    const std::byte* slice = at.panel() + tiles::panel_bytes(at.type(), at.first_input());
    if (!at.tiled()) {
      tiles::pack_panel(at.type(), at.panel() + row_bytes(at.type(), at.first_input()),
                        projection.data[at.matrix()].weight_stride, at.rows(), at.inputs(),
                        steps.packed(worker));
      slice = steps.packed(worker);
    }
    steps.multiply(worker, projection,
                   {at.matrix(), at.first_row(), at.rows(), at.first_input(), at.inputs()}, slice, tokens,
                   first_place);
    context.report_progress();
  }
}

void project(Context& context, const Projection& projection, const VectorTiling& tiling) {
  const VectorSteps steps(context, projection, tiling);
  const SliceCursor start(projection, tiling);
  for (uint32_t first = 0; first < projection.tokens; first += tiling.prepared_tokens) {
    const uint32_t count = std::min(projection.tokens - first, tiling.prepared_tokens);
    if (count == 1) {
      steps.prepare(projection, {first, first + 1}, 0);
    } else {
      context.parallel([&](const Worker& worker) {
        const Interval mine = share_of(count, worker.index, context.threads());
        steps.prepare(projection, {first + mine.begin, first + mine.end}, mine.begin);
      });
    }
    // The prepared tokens go to the kernels in groups of nearly equal size.
    const uint32_t groups = ceil_div(count, kMaxPanelTokens);
    WorkStealing runs(groups, start.units(), context.threads());
    context.parallel([&](Worker& worker) {
      runs.take(worker.index, [&](uint32_t group, Interval units) {
        const Interval places = share_of(count, group, groups);
        multiply_units(context, worker, steps, projection, start, units,
                       {first + places.begin, first + places.end}, places.begin);
      });
    });
  }
}

// Runs all the projections in one parallel section, each thread preparing the tokens that it needs. It does
// nothing and returns false if an output overlaps the input, or if the workspace is too small.
bool project_series(Context& context, const ProjectionSeries& series, VectorTiling tiling) {
  const ProjectionShape shape = series.matmul().shape();
  if (shape.in_place || series.size() < 2) return false;
  const uint32_t group_tokens = std::min(tiling.prepared_tokens, kMaxPanelTokens);
  tiling.prepared_tokens = group_tokens * context.threads();
  Footprint needs = VectorLayout(shape, tiling, context.target()).footprint;
  needs.workspace_bytes += ExpertGroups::table_bytes(series.matmul().all());
  if (!needs.fits(context.target())) return false;

  const VectorSteps steps(context, shape, tiling);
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
      const uint32_t first_place = worker.index * group_tokens;
      if (std::exchange(prepared_group, group) != group) steps.prepare(projection, tokens, first_place);
      multiply_units(context, worker, steps, projection, SliceCursor(projection, tiling), units, tokens,
                     first_place);
    });
  });
  return true;
}

}  // namespace

void multiply_on_cpu(Context& context, const Operands& operands) {
  const ProjectionSeries series(context, operands);
  const VectorTiling tiling = series.matmul().tiling().vector;
  if (project_series(context, series, tiling)) return;
  for (uint32_t member = 0; member < series.size(); ++member)
    project(context, series.projection(member), tiling);
}

}  // namespace hexatile::device
