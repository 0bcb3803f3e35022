// The vector kernel on the NPU. The threads quantise as many chunks of tokens as the workspace holds, and
// then each multiplies them by the panels in its stream.
#include "device/matmul/schedule.h"
#include "device/matmul/vector.h"
#include "platform/matrix_unit.h"

namespace hexatile::device {

void multiply_on_hvx(Context& context, const Operands& operands) {
  const Schedule schedule(context, operands);
  const VectorTiling tiling = schedule.series().matmul().tiling().vector;
  const VectorSteps steps(context, schedule.shape(), tiling);
  const Projection first = schedule.series().projection(0);
  EventCount arrivals;
  context.parallel([&](Worker& worker) {
    worker.stream.fill();
    auto meet = [&, expected = 0U]() mutable {
      platform::finish_stores();
      arrivals.advance();
      arrivals.await(expected += context.threads());
    };
    Projection projection = first;
    auto current = [&, member = 0U](const TokenChunk& chunk) mutable -> const Projection& {
      if (member != chunk.member) projection = schedule.series().projection(member = chunk.member);
      return projection;
    };

    Slice slice = schedule.first_slice(worker.stream.running_turn);
    for (TokenChunk begin = slice.chunk, end; begin; begin = end) {
      for (end = begin; end && end.position + end.tokens.size() <= begin.position + tiling.prepared_tokens;)
        end = schedule.next(end);
      if (begin.position != 0) meet();
      const Interval mine = share_of(end.position - begin.position, worker.index, context.threads());
      for (TokenChunk chunk = begin; chunk && chunk.position < begin.position + mine.end;
           chunk = schedule.next(chunk)) {
        const uint32_t place = chunk.position - begin.position;
        const uint32_t from = std::max(place, mine.begin);
        const uint32_t to = std::min(place + chunk.tokens.size(), mine.end);
        if (from < to)
          steps.prepare(current(chunk), {chunk.tokens.begin + from - place, chunk.tokens.begin + to - place},
                        from);
      }
      meet();
      for (schedule.seek(slice, worker.index); slice && slice.chunk.position < end.position;
           schedule.seek(slice, worker.index)) {
        schedule.with_weights(slice, worker.stream, steps.packed(worker), [&](const std::byte* weights) {
          steps.multiply(worker, current(slice.chunk),
                         {slice.matrix, slice.first_row, schedule.rows(slice), slice.first_input,
                          schedule.inputs(slice)},
                         weights, slice.chunk.tokens, slice.chunk.position - begin.position);
        });
        schedule.advance(slice);
        context.report_progress();
      }
    }
    worker.stream.running_turn = slice.thread;
  });
}

}  // namespace hexatile::device
