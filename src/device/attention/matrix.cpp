#include "device/attention/matrix.h"

#include <algorithm>
#include <array>
#include <bit>

#include "device/attention/schedule.h"
#include "device/hmx_queue.h"
#include "device/ops/rows.h"
#include "platform/matrix_unit.h"

namespace hexatile::device::attention {
namespace {

using kernels::kGroupCells;
using kernels::kHalfTileBytes;
using kernels::kTileRows;

// Where a tile's first row is.
struct Place {
  const TileRows* rows = nullptr;  // null where a thread has no tile
  uint32_t sequence = 0;
  uint32_t token = 0;
  uint32_t stacked_head = 0;  // its first KV head, within the pass
  uint32_t head = 0;          // that KV head's first query head
};

// What a thread keeps for a tile from chunk to chunk, beside its part of VTCM.
struct Slot {
  Place place;
  bool fresh = true;
  bool centred = false;
  DmaQueue::Ticket stored = 0;  // the last tile's results
};

struct Task : kernels::TileTask {
  Place place;
  Slot* slot;
  uint32_t first_cell;
  bool opens, closes;  // the tile's pass
};
using Tasks = std::array<Task, 4>;  // by step

// The state that all threads share.
struct Job {
  Context& context;
  const Problem& problem;
  const MatrixTiling& tiling;
  const MatrixLayout& layout;
  const MaskMap& map;
  const kernels::AttentionTileKernels& kernels;
  const Tasks* tasks[kMaxThreads];  // of each thread

  // Threads are at most one phase apart.
  std::array<uint32_t, 2> arrivals{};
  std::array<HmxQueue::Ticket, 2> tickets{};
  EventCount started;
  uint32_t overflowed = 0;

  struct Products {
    const Job* job;
    uint32_t step;
  };
  static void multiply(const Products& products) {
    const Job& job = *products.job;
    const kernels::TileShape& shape = job.layout.shape;
    const std::span all(job.tasks, job.context.threads());
    bool has_rotations = false;
    for (const Tasks* own : all) {
      if (const Task& task = (*own)[products.step % 4];
          shape.query_rotation != 0 && task.place.rows != nullptr && task.opens) {
        job.kernels.rotate_queries(task);
        has_rotations = true;
      }
      if (const Task& task = (*own)[(products.step - 2) % 4]; task.mask.visible != 0) {
        job.kernels.multiply_values(task);
        has_rotations |= shape.out_rotation != 0;
      }
    }
    if (has_rotations) platform::finish_stores();
    for (const Tasks* own : all) {
      if (const Task& task = (*own)[(products.step - 2) % 4];
          task.mask.visible != 0 && shape.out_rotation != 0)
        job.kernels.rotate_products(task);
      if (const Task& task = (*own)[products.step % 4]; task.mask.visible != 0)
        job.kernels.multiply_keys(task);
    }
  }

  struct Retry {
    const Job* job;
    const Task* task;
  };
  static void multiply_again(const Retry& retry) { retry.job->kernels.multiply_keys(*retry.task); }

  void end_phase(uint32_t phase) {
    platform::finish_stores();
    if (__atomic_add_fetch(&arrivals[phase % 2], 1, __ATOMIC_ACQ_REL) != (phase / 2 + 1) * context.threads())
      return;
    tickets[phase % 2] = context.hmx().push(multiply, Products{this, phase});
    started.advance_to(phase + 1);
  }
  void await_products(uint32_t phase) {
    started.await(phase + 1);
    context.hmx().wait(tickets[phase % 2]);
  }
};

// Fetches a thread's blocks ahead of their use.
class CellRing {
 public:
  CellRing(Worker& worker, const Job& job, std::byte* memory, uint32_t slot_bytes)
      : worker_(worker),
        cursor_(job.problem, job.tiling, job.map, worker.index, job.context.threads()),
        memory_(memory),
        slot_bytes_(slot_bytes) {
    for (uint32_t slot = 0; slot < kRingSlots; ++slot) release();
  }
  std::byte* take() {
    worker_.dma.wait(tickets_[slot_]);
    return memory_ + slot_ * slot_bytes_;
  }
  void release() {
    Block block;
    more_ = more_ && cursor_.next(block);
    if (more_) tickets_[slot_] = start_fetch(worker_, block, memory_ + slot_ * slot_bytes_).ticket;
    if (++slot_ == kRingSlots) slot_ = 0;
  }

 private:
  Worker& worker_;
  CellCursor cursor_;
  std::byte* memory_;
  uint32_t slot_bytes_;
  uint32_t slot_ = 0;
  bool more_ = true;
  std::array<DmaQueue::Ticket, kRingSlots> tickets_{};
};

// One thread's part of the schedule.
class HmxWorker {
 public:
  HmxWorker(Job& job, Worker& worker)
      : job_(job),
        problem_(job.problem),
        layout_(job.layout),
        kernels_(job.kernels),
        worker_(worker),
        memory_(job.context.scratch(layout_.threads + worker.index * layout_.thread_bytes)),
        schedule_(problem_, job.tiling, job.map, worker.index, job.context.threads()),
        ring_(worker, job, memory_ + layout_.ring, layout_.ring_slot_bytes) {}

  void run() {
    job_.tasks[worker_.index] = &tasks_;
    kernels_.take_flag(memory_ + layout_.overflow_flag);
    if (worker_.index == 0) kernels_.fill_constants(layout_.shape);
    look_ahead({1, 0});
    for (bool more = true; more;) {
      schedule_.advance();
      const uint32_t phase = schedule_.phase();
      if (phase >= 2) job_.await_products(phase - 2);
      accumulate(tasks_[phase % 4]);
      softmax(tasks_[(phase - 2) % 4]);
      prepare(tasks_[phase % 4]);
      pack(problem_.keys, layout_.shape.keys, schedule_.keys(), true);
      pack(problem_.values, layout_.shape.values, schedule_.values(), false);
      if (schedule_.had_step(2)) job_.end_phase(phase);
      more = schedule_.had_step(3);
      if (phase % 32 == 31) job_.context.report_progress();
    }
    worker_.dma.wait(last_store_);
    if (kernels_.take_flag(memory_ + layout_.overflow_flag))
      __atomic_store_n(&job_.overflowed, 1, __ATOMIC_RELAXED);
  }

 private:
  std::byte* chunk_tiles(uint32_t chunk, bool of_keys) const {
    return job_.context.scratch(
        of_keys ? layout_.keys + (layout_.key_buffers() == 4 ? chunk % 4 : chunk % 3) * layout_.key_bytes
                : layout_.values + chunk % 2 * layout_.value_bytes);
  }
  const std::byte* query_at(const Place& at) const {
    return problem_.query.row(at.token, at.head, at.sequence);
  }
  const std::byte* mask_at(const Task& task) const {
    if (!problem_.mask) return nullptr;
    return problem_.mask.row(task.place.token, 0, wrap(task.place.sequence, problem_.mask.shape[3])) +
           task.first_cell * sizeof(uint16_t);
  }

  Place place_of(const Chunk& chunk, uint32_t round) const {
    const MatrixTiling& tiling = job_.tiling;
    const uint32_t index = round * job_.context.threads() + worker_.index;
    const uint32_t head_tiles = tiling.heads / tiling.stack;
    const uint32_t row_tile = chunk.pass->row_tile + index / head_tiles;
    if (index >= head_tiles * tiling.row_tiles || row_tile * kTileRows >= problem_.head_rows) return {};
    const bool is_last = (row_tile + 1) * kTileRows >= problem_.head_rows;
    const uint32_t head = index % head_tiles * tiling.stack;
    return {job_.context.workspace<TileRows>(layout_.row_tables) +
                (is_last ? layout_.tables : row_tile % layout_.tables),
            chunk.pass->sequence, row_tile * kTileRows / problem_.group, head,
            (chunk.pass->head + head) * problem_.group};
  }

  // Starts fetching the queries of a step that opens a pass.
  void look_ahead(Schedule::Step step) {
    const Chunk& chunk = schedule_.chunk(step.chunk);
    if (chunk.pass == nullptr || !chunk.opens_pass) return;
    coming_ = place_of(chunk, step.round);
    if (coming_.rows == nullptr) return;
    const View& query = problem_.query;
    const uint32_t bytes = query.shape[0] * sizeof(float);
    for (const TileRows::Box& box : std::span(coming_.rows->boxes.data(), coming_.rows->box_count)) {
      const std::byte* from = query_at(coming_) + box.token * query.stride[1] + box.head * query.stride[2];
      if (layout_.stages_queries) {
        worker_.counters.dma_read_bytes += box.tokens * box.heads * bytes;
        queries_arrive_ =
            worker_.dma.push({memory_ + layout_.staged_queries + box.row * bytes, from, box.heads * bytes,
                              box.tokens, box.heads * bytes, query.stride[1]});
      } else if (query.stride[2] == bytes || box.heads == 1) {
        for (uint32_t token = 0; token < box.tokens; ++token)
          platform::prefetch(from + token * query.stride[1], box.heads * bytes);
      }
    }
  }

  void prepare(Task& task) {
    task.mask.visible = 0;
    task.place.rows = nullptr;
    if (!schedule_.had_step(0)) return;
    const Schedule::Step step = schedule_.step();
    const Chunk& chunk = schedule_.chunk(step.chunk);
    if (step.round == 0) {
      if (chunk.opens_pass) first_slot_ = next_slot_;
      next_slot_ = first_slot_;
    }
    const uint32_t index = next_slot_;
    if (++next_slot_ == layout_.slots) next_slot_ = 0;
    Slot& slot = slots_[index];
    if (chunk.opens_pass) slot = {coming_, true, false, slot.stored};
    if (slot.place.rows != nullptr) {
      describe(task, step.chunk, index);
      if (chunk.opens_pass) {
        if (layout_.stages_queries) worker_.dma.wait(queries_arrive_);
        kernels_.pack_queries(
            task, layout_.stages_queries ? memory_ + layout_.staged_queries : query_at(task.place));
      }
      slot.fresh &= task.mask.visible == 0;
      if (slot.centred) kernels_.centre(task);
      if (chunk.pass->head == 0 || !layout_.stages_outputs) prefetch_mask(task);
    }
    look_ahead(schedule_.after(step));
  }

  void describe(Task& task, uint32_t chunk_index, uint32_t index) {
    const Chunk& chunk = schedule_.chunk(chunk_index);
    const kernels::TileShape& shape = layout_.shape;
    const uint32_t phase = schedule_.phase();
    Slot& slot = slots_[index];
    const Place& place = slot.place;
    task.shape = &shape;
    task.table = place.rows;
    task.mask = job_.map.of_tokens(place.sequence, {place.token, place.token + place.rows->tokens},
                                   {chunk.first, chunk.first + job_.tiling.groups});
    task.mask.visible &= chunk.visible;
    task.mask.biased &= chunk.visible;
    task.fresh = slot.fresh;
    task.centred = false;
    task.queries = memory_ + layout_.queries + index * layout_.query_bytes;
    task.packed_queries = shape.query_rotation != 0
                              ? memory_ + layout_.packed_queries + phase % 2 * layout_.query_bytes
                              : task.queries;
    task.keys =
        chunk_tiles(chunk_index, true) + place.stacked_head * shape.keys.head_tiles * shape.keys.tile_stride;
    task.values = chunk_tiles(chunk_index, false) +
                  place.stacked_head * shape.values.head_tiles * shape.values.tile_stride;
    task.shifts = memory_ + layout_.shifts + phase % 2 * kHalfTileBytes;
    task.scores = memory_ + layout_.scores + phase % 2 * layout_.score_bytes;
    task.products = memory_ + layout_.products + phase % 2 * layout_.product_bytes;
    task.raw_products = shape.out_rotation != 0 ? memory_ + layout_.raw_products : task.products;
    task.partial_sums = memory_ + layout_.temporary;
    task.factors = memory_ + layout_.factors + phase % 4 * kVectorBytes;
    task.outputs = memory_ + layout_.outputs + index * (layout_.output_bytes + kernels::kSoftmaxStateBytes);
    task.state = task.outputs + layout_.output_bytes;
    task.overflow_flag = memory_ + layout_.overflow_flag;
    task.place = place;
    task.slot = &slot;
    task.first_cell = chunk.first * kGroupCells;
    task.opens = chunk.opens_pass;
    task.closes = chunk.closes_pass;
  }

  void prefetch_mask(const Task& task) const {
    const uint32_t groups = task.mask.visible & task.mask.masked;
    if (groups == 0 || problem_.mask.shape[2] != 1) return;
    const uint32_t first = std::countr_zero(groups) * kGroupCells;
    const uint32_t end = std::min(std::bit_width(groups) * kGroupCells, problem_.cells - task.first_cell);
    const std::byte* row = mask_at(task) + first * sizeof(uint16_t);
    for (uint32_t token = 0; token < task.place.rows->tokens; ++token, row += problem_.mask.stride[1])
      platform::prefetch(row, (end - first) * sizeof(uint16_t));
  }

  void softmax(Task& task) {
    const TileRows* rows = task.place.rows;
    if (rows == nullptr) return;
    std::array<float, kTileRows> floats;
    const auto for_each_row = [&](auto body) {
      for (uint32_t row = 0; row < kTileRows; ++row)
        body(row, task.place.head + (row < rows->rows ? rows->head[row] : 0));
    };
    if (task.opens) {
      if (problem_.sinks)
        for_each_row([&](uint32_t row, uint32_t head) { floats[row] = problem_.sink_of(head); });
      kernels_.start(task, problem_.sinks ? floats.data() : nullptr);
    }
    if (task.mask.visible == 0) return;

    kernels::TileMask mask{mask_at(task), rows->mask.data(), floats.data(), problem_.cells - task.first_cell};
    if (task.mask.biased != 0)
      for_each_row([&](uint32_t row, uint32_t head) { floats[row] = problem_.slope_of(head); });
    std::array<uint32_t, kTileRows> offsets;
    if (const View& view = problem_.mask; view.shape[2] > 1) {
      for_each_row([&](uint32_t row, uint32_t head) {
        offsets[row] = rows->mask[row] + wrap(head, view.shape[2]) * view.stride[2];
      });
      mask.offsets = offsets.data();
    }
    if (kernels_.softmax(task, mask, true)) return;
    // Scores that were large once tend to stay so.
    task.slot->centred = !task.closes;
    HmxQueue& hmx = job_.context.hmx();
    hmx.wait(hmx.push(Job::multiply_again, Job::Retry{&job_, &task}));
    kernels_.softmax(task, mask, false);
  }

  void accumulate(const Task& task) {
    const Place& place = task.place;
    if (place.rows == nullptr) return;
    if (task.fresh) worker_.dma.wait(task.slot->stored);
    if (!task.closes) {
      if (task.mask.visible != 0) kernels_.accumulate(task);
      return;
    }
    const View& out = problem_.out;
    std::byte* first = out.row(place.head, place.token, place.sequence);
    if (!layout_.stages_outputs) return kernels_.finish(task, first);
    kernels_.finish(task, task.outputs);
    const uint32_t bytes = out.bytes_per_row();
    for (const TileRows::Box& box : std::span(place.rows->boxes.data(), place.rows->box_count)) {
      worker_.counters.dma_written_bytes += box.tokens * box.heads * bytes;
      last_store_ = task.slot->stored = worker_.dma.push(
          {first + box.token * out.stride[2] + box.head * out.stride[1], task.outputs + box.row * bytes,
           box.heads * bytes, box.tokens, out.stride[2], box.heads * bytes});
    }
  }

  void pack(const View& cache, const kernels::CacheTiles& tiles, Schedule::Share share, bool of_keys) {
    const Chunk& chunk = schedule_.chunk(share.chunk);
    for (uint32_t left = share.groups; left != 0; left &= left - 1) {
      const uint32_t group = std::countr_zero(left);
      const Block block = schedule_.block(of_keys, chunk, group);
      (of_keys ? kernels_.pack_keys : kernels_.pack_values)(
          tiles, {ring_.take(), block.staged_stride, block.rows, chunk.pass->skipped_heads * cache.stride[2],
                  job_.tiling.heads, (chunk.masked >> group & 1) != 0,
                  chunk_tiles(share.chunk, of_keys) + group * tiles.group_stride, memory_ + layout_.temporary,
                  memory_ + layout_.overflow_flag});
      ring_.release();
    }
  }

  Job& job_;
  const Problem& problem_;
  const MatrixLayout& layout_;
  const kernels::AttentionTileKernels& kernels_;
  Worker& worker_;
  std::byte* const memory_;
  Schedule schedule_;
  CellRing ring_;

  Tasks tasks_{};
  std::array<Slot, MatrixTiling::kMaxRounds + 1> slots_;
  uint32_t first_slot_ = 0;  // of this pass
  uint32_t next_slot_ = 0;
  Place coming_;
  DmaQueue::Ticket queries_arrive_ = 0;
  DmaQueue::Ticket last_store_ = 0;
};

}  // namespace

bool attend_on_matrix_unit(Context& context, const Problem& problem, const MatrixTiling& tiling) {
  MatrixLayout layout(problem, tiling, context.target());
  const kernels::HeadShape head = problem.shape();
  // The division by a soft cap is left for later: it would make the products too small for FP16.
  layout.shape.query_scale = head.query_scale * (head.cap != 0 ? head.cap : 1);
  if (head.query_rotation != 0)
    layout.shape.query_scale /= __builtin_sqrtf(static_cast<float>(head.query_rotation));
  layout.shape.cap = head.cap;
  layout.shape.constants = context.scratch(layout.constants);

  if (layout.stages_queries) context.cache().before_dma_read(problem.query.data, problem.query.extent());
  if (layout.stages_outputs) context.cache().before_dma_write(problem.out.data, problem.out.extent());
  const MaskMap map(problem.mask_shape(), context.workspace(layout.mask_map));
  map.fill(context, problem.mask);
  auto* tables = context.workspace<TileRows>(layout.row_tables);
  for (uint32_t index = 0; index <= layout.tables; ++index)
    describe_tile(problem, layout, index < layout.tables ? index : (problem.head_rows - 1) / kTileRows,
                  tables[index]);

  Job job{context, problem, tiling, layout, map, *context.kernels().attention->tiles};
  context.parallel([&](Worker& worker) { HmxWorker(job, worker).run(); });
  if (!layout.stages_outputs) context.cache().wrote(problem.out.data, problem.out.extent());
  if (job.overflowed != 0) return false;
  ++context.counters().matrix_attentions;
  return true;
}

}  // namespace hexatile::device::attention
