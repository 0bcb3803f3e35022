#include "device/context.h"

#include <utility>

namespace hexatile::device {

void Context::attach(const Resources& resources) {
  resources_ = resources;
  for (uint32_t index = 0; index < threads(); ++index) resources.workers[index].index = index;
  cache_.attach(target().is_npu() ? resources.queue : nullptr, {resources.scratch, target().scratch_bytes});
}

void Context::begin_run(const wire::Program& program, std::span<const wire::Memory> buffers,
                        Interval commands) {
  resources_.target.stream_bytes = program.stream_bytes;
  resources_.target.value_bytes = 0;
  const uint32_t ring_bytes = target().stream_bytes_per_thread();
  run_ = {program, {buffers, resources_.scratch + threads() * ring_bytes}, commands};
  if (!target().is_npu() || commands.size() == 0) return;
  parallel([&](Worker& worker) {
    worker.stream.start(*this, worker.index, resources_.scratch + worker.index * ring_bytes, ring_bytes,
                        commands.begin);
  });
}

void Context::begin_command(uint32_t index) {
  run_.commands.begin = index;
  resources_.target.value_bytes = run_.program.commands[index].value_bytes;
  op_scratch_ = resources_.scratch + target().op_scratch_offset();
}

void Context::report_progress() {
  if (resources_.heartbeat == nullptr || __atomic_exchange_n(&in_heartbeat_, 1, __ATOMIC_ACQUIRE) != 0)
    return;
  if (!resources_.heartbeat(resources_.heartbeat_argument)) fail(wire::Error::kCancelled, "cancelled");
  __atomic_store_n(&in_heartbeat_, 0, __ATOMIC_RELEASE);
}

void Context::fail(wire::Error error, const char* reason) {
  uint32_t none = 0;
  if (__atomic_compare_exchange_n(&error_, &none, static_cast<uint32_t>(error), false, __ATOMIC_RELAXED,
                                  __ATOMIC_RELAXED)) {
    reason_ = reason;
  }
}

wire::Outcome Context::take_failure(uint32_t command) {
  for (Worker& worker : workers()) {
    if (worker.dma.failed()) fail(wire::Error::kDmaFailed, "a DMA transfer failed");
  }
  if (error_ == 0) return {};
  return wire::Outcome::failure(static_cast<wire::Error>(std::exchange(error_, 0)), command, reason_);
}

wire::Counters Context::take_counters() {
  wire::Counters total{.flushed_bytes = cache_.take_flushed_bytes()};
  for (Worker& worker : workers()) total += std::exchange(worker.counters, {});
  return total;
}

}  // namespace hexatile::device
