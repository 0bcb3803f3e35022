#pragma once

#include <map>
#include <set>

#include "compiler/range_set.h"
#include "runtime/plan.h"

namespace hexatile::runtime::hybrid {

// Keeps the CPU's caches in step with the NPU's, by reporting the CPU engine's accesses to the buffers as
// rarely as is safe. A run of decode steps on the CPU costs one invalidation at its start and one flush at
// its end.
class CacheSync {
 public:
  // In a stage that uses both engines, call these two in this order before either starts.
  void before_npu(const Plan& plan);
  void before_cpu(const Plan& plan);
  void after_npu() { invalidated_.clear(); }

 private:
  std::set<uint64_t> invalidated_;  // plans that the CPU has begun since the NPU last ran
  // What the CPU has written. An entry may outlive its buffer, which is used only when a plan names it.
  std::map<const Buffer*, compiler::RangeSet> unflushed_;
};

}  // namespace hexatile::runtime::hybrid
