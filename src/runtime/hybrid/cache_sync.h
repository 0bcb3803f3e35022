#pragma once

#include <map>
#include <set>

#include "runtime/plan.h"
#include "compiler/range_set.h"

namespace hexatile::runtime::hybrid {

// Reports the CPU engine's accesses to the NPU's buffers, as late and as seldom as is safe: a run of decode
// steps on the CPU costs one refresh at its start and one publication at its end.
class HandOver {
 public:
  // In a stage with both, in this order, and before either starts.
  void before_npu(const Plan& plan);
  void before_cpu(const Plan& plan);
  void after_npu() { refreshed_.clear(); }

 private:
  std::set<uint64_t> refreshed_;  // plans that the CPU has begun since the NPU last ran
  // A buffer is touched only when a plan names it, so an entry may outlive its buffer.
  std::map<const Buffer*, RangeSet> unpublished_;
};

}  // namespace hexatile::runtime::hybrid
