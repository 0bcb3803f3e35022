#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "host/graph/graph.h"
#include "host/plan.h"

namespace hexatile::host {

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

}  // namespace hexatile::host
