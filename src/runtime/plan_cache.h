#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "runtime/plan.h"
#include "runtime/tensor_store.h"

namespace hexatile::runtime {

// The plans of the most recently run graphs. Its owner serialises calls. A plan stays valid until add() or
// clear() is next called.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 16;

  struct Key {
    uint64_t id = 0;                  // if not 0, the same id means the same graph
    std::vector<uint64_t> signature;  // everything that the plan depends on
  };

  // These return null if there is no such plan. The second also gives the plan that it finds the key's id.
  const Plan* find_by_id(uint64_t id, const device::Target& target);
  const Plan* find_by_signature(const Key& key, const device::Target& target);

  // Converts the graph's weights to the layouts that it needs, then compiles it. `stores` are its buffers.
  Result<const Plan*> add(const Key& key, compiler::Graph graph, std::span<TensorStore* const> stores,
                          const device::Target& target, std::string* dump);

  // Call it when a buffer is freed or a matrix changes its layout.
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Key key;
    Plan plan;
  };

  template <class Matches>
  const Plan* find(const device::Target& target, Matches matches);

  std::list<Entry> entries_;  // most recent first
};

}  // namespace hexatile::runtime
