#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "runtime/plan.h"

namespace hexatile::runtime::npu {

// A copy of what a graph reads and then overwrites, so that the graph can be run again.
class SavedInputs {
 public:
  void save(const Plan& plan) {
    bytes_.clear();
    for (const Plan::Range& range : plan.overwritten_inputs) {
      Buffer& buffer = *plan.buffers[range.buffer];
      buffer.before_host_access(range.offset, range.bytes);
      bytes_.insert(bytes_.end(), buffer.data() + range.offset, buffer.data() + range.offset + range.bytes);
    }
  }

  void restore(const Plan& plan) const {
    auto next = bytes_.begin();
    for (const Plan::Range& range : plan.overwritten_inputs) {
      Buffer& buffer = *plan.buffers[range.buffer];
      buffer.before_host_access(range.offset, range.bytes);
      std::copy_n(next, range.bytes, buffer.data() + range.offset);
      buffer.after_host_write(range.offset, range.bytes);
      next += range.bytes;
    }
  }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace hexatile::runtime::npu
