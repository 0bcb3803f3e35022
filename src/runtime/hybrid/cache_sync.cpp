#include "runtime/hybrid/cache_sync.h"

#include "device/executor.h"

namespace hexatile::runtime::hybrid {

void CacheSync::before_npu(const Plan& plan) {
  for (Buffer* buffer : plan.buffers) {
    const auto written = unflushed_.extract(buffer);
    if (!written) continue;
    const auto size = static_cast<uint32_t>(std::min<size_t>(buffer->size(), UINT32_MAX));
    for (const Interval& range : written.mapped().within({0, size}))
      buffer->after_host_write(range.begin, range.size());
  }
  invalidated_.clear();
}

void CacheSync::before_cpu(const Plan& plan) {
  if (!invalidated_.insert(plan.id).second) return;
  std::vector<compiler::RangeSet> touched(plan.buffers.size());
  for (const wire::Command& command : plan.commands) {
    const device::Operands operands = device::operands_of(command, plan.tensors);
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      const device::View& view = operands[slot];
      if (!view) continue;
      const Interval range = {view.offset, view.offset + view.extent()};
      touched[view.buffer].insert(range);
      if (slot < device::rules_of(command.op).outputs) unflushed_[plan.buffers[view.buffer]].insert(range);
    }
  }
  for (size_t buffer = 0; buffer < touched.size(); ++buffer) {
    for (const Interval& range : touched[buffer].all())
      plan.buffers[buffer]->before_host_access(range.begin, range.size());
  }
}

}  // namespace hexatile::runtime::hybrid
