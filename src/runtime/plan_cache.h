#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "runtime/graph/graph.h"
#include "runtime/plan.h"

namespace hexatile::runtime {

// The plans of the most recently run graphs. Its owner serialises calls.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 16;

  // The plan is valid until the next call.
  Result<const Plan*> plan_for(const Graph& graph, const device::Target& target);

  // For when a buffer goes or a matrix changes its layout.
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    uint64_t graph_id;
    std::vector<uint64_t> signature;
    Plan plan;
  };

  std::list<Entry> entries_;  // most recent first
  std::vector<uint64_t> signature_;
};

}  // namespace hexatile::runtime
