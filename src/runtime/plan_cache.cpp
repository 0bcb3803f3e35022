#include "runtime/plan_cache.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "runtime/graph/lower.h"
#include "runtime/stats.h"

namespace hexatile::runtime {
namespace {

void describe(const ggml_tensor& tensor, std::vector<uint64_t>& words) {
  words.insert(words.end(), {reinterpret_cast<uintptr_t>(&tensor), reinterpret_cast<uintptr_t>(tensor.data),
                             uint64_t{tensor.type} << 48 | uint64_t{tensor.op} << 32 |
                                 static_cast<uint32_t>(tensor.flags)});
  words.insert(words.end(), std::begin(tensor.ne), std::end(tensor.ne));
  words.insert(words.end(), std::begin(tensor.nb), std::end(tensor.nb));
}

// All that lowering looks at. It is compared whole: a hash could collide, and run the wrong graph.
void describe(const Graph& graph, std::vector<uint64_t>& words) {
  words.clear();
  for (const ggml_tensor* node : graph.nodes) {
    describe(*node, words);
    const auto params =
        std::bit_cast<std::array<uint64_t, GGML_MAX_OP_PARAMS / sizeof(uint64_t)>>(node->op_params);
    words.insert(words.end(), params.begin(), params.end());
    uint64_t sources = 0;
    for (size_t i = 0; i < GGML_MAX_SRC; ++i) sources |= uint64_t{node->src[i] != nullptr} << i;
    words.push_back(static_cast<uint64_t>(graph.uses(node)) << 32 | sources);
    for (const ggml_tensor* source : node->src) {
      if (source != nullptr) describe(*source, words);
    }
  }
}

}  // namespace

Result<const Plan*> PlanCache::plan_for(const Graph& graph, const device::Target& target) {
  const auto start = std::chrono::steady_clock::now();
  const auto find = [&](auto matches) {
    return std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.plan.target == target && matches(entry); });
  };
  auto found = find([&](const Entry& entry) { return graph.id != 0 && entry.graph_id == graph.id; });
  if (found == entries_.end()) {
    // llama.cpp builds the same graph anew whenever another came between.
    describe(graph, signature_);
    found = find([&](const Entry& entry) { return entry.signature == signature_; });
  }
  if (found != entries_.end()) {
    found->graph_id = graph.id;
    entries_.splice(entries_.begin(), entries_, found);
    stats::add("plans.reused");
    stats::add("plans.reuse_nanoseconds",
               std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    return &entries_.front().plan;
  }

  bool layout_changed = false;
  Result<Plan> plan = lower(graph, target, layout_changed);
  if (layout_changed) clear();
  if (!plan.ok()) return plan.status();
  stats::add("plans.lowered");
  if (entries_.size() == kCapacity) entries_.pop_back();
  entries_.push_front({graph.id, signature_, std::move(*plan)});
  return &entries_.front().plan;
}

}  // namespace hexatile::runtime
