#include "ggml/import.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>

namespace hexatile::plugin {
namespace {

using compiler::kNone;
using compiler::Operand;
using compiler::ValueId;

// The tensors that this graph computes and that nothing outside it can read, not even through a view. The
// graph may be one split of a larger one, whose other splits show only in ggml's counts of uses.
std::unordered_set<const ggml_tensor*> find_private_tensors(const ggml_cgraph& source) {
  std::unordered_map<const ggml_tensor*, int> uses;
  for (const ggml_tensor* node : source.node_span()) {
    for (const ggml_tensor* input : node->src) {
      if (input != nullptr) ++uses[input];
    }
  }
  std::unordered_set<const ggml_tensor*> found;
  for (const ggml_tensor* node : source.node_span()) {
    if (node->view_src == nullptr && node->op != GGML_OP_NONE) found.insert(node);
    const bool is_result = (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0 || uses[node] == 0;
    if (is_result || source.uses_of(node) != uses[node]) found.erase(root_of(node));
  }
  return found;
}

// Each shard of a table fills only some of the rows that are looked up.
bool is_later_shard(const compiler::Node& node) {
  return node.op == wire::Op::kGetRows && node.params.as<wire::Indexed>().rows_before != 0;
}

// The MUL_MAT that alone reads the IM2COL at the front of `nodes`, as a matrix of all its rows, or null. Only
// views may lie between the two, since ggml reuses the memory of the IM2COL's input after it.
const ggml_tensor* find_product(const ggml_cgraph& source, std::span<ggml_tensor* const> nodes) {
  const ggml_tensor& unfolded = *nodes.front();
  if (!is_op(unfolded, "IM2COL")) return nullptr;
  const auto next =
      std::ranges::find_if(nodes.subspan(1), [](const ggml_tensor* node) { return !is_view(*node); });
  if (next == nodes.end() || !is_op(**next, "MUL_MAT")) return nullptr;
  const ggml_tensor& product = **next;
  const ggml_tensor* windows = product.src[root_of(product.src[0]) == &unfolded ? 0 : 1];
  if (!ggml_is_matrix(product.src[0]) || !ggml_is_matrix(product.src[1]) || !ggml_is_contiguous(windows) ||
      windows->ne[0] != unfolded.ne[0] || ggml_nelements(windows) != ggml_nelements(&unfolded))
    return nullptr;
  for (; source.uses_of(windows) == 1 && (windows->flags & GGML_TENSOR_FLAG_OUTPUT) == 0;
       windows = windows->src[0]) {
    if (windows == &unfolded) return (product.flags & GGML_TENSOR_FLAG_COMPUTE) != 0 ? &product : nullptr;
    if (!is_view(*windows)) break;
  }
  return nullptr;
}

// Builds SSA form. ggml orders the accesses to a tensor's memory only by the order of its nodes: attention,
// for one, reads the KV cache itself and not the result of the node that wrote it. So each read is bound to
// the value that was last written to the memory's owner.
class Importer {
 public:
  explicit Importer(Device& device) : device_(device) {}

  Status add(Result<std::vector<Translated>> nodes, const std::string& source_ops,
             const ggml_tensor& tensor) {
    if (!nodes.ok()) return nodes.status();
    latest_temporaries_.clear();
    for (Translated& translated : *nodes) {
      translated.node.source_ops = source_ops;
      translated.node.result_name = tensor.name;
      if (Status added = add_by_tokens(translated); !added.ok()) return added;
    }
    return {};
  }

  Result<ImportedGraph> finish(const std::unordered_set<const ggml_tensor*>& private_tensors) && {
    if (Status allocated = allocate_temporaries(); !allocated.ok()) return allocated;
    result_.graph.link();
    for (const auto& [root, id] : latest_) {
      compiler::Value& value = result_.graph.values[id];
      value.observed = !private_tensors.contains(root) || value.consumers.empty();
    }
    return std::move(result_);
  }

 private:
  // Logits are in shards of tokens, and each shard takes a node.
  Status add_by_tokens(const Translated& whole) {
    if (whole.tensors[0] == nullptr) return add_by_shards(whole);
    const ggml_tensor& result = *whole.tensors[0];
    const std::span<const ggml_tensor> shards = device_.allocation_of(&result).shards;
    if (shards.empty() || !is_logits(result)) return add_by_shards(whole);
    uint32_t first_token = 0;
    for (const ggml_tensor& shard : shards) {
      Translated part = whole;
      for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
        Operand& operand = part.node.operands[slot];
        if (!operand || compiler::is_weight_slot(part.node.op, slot) || operand.shape[1] != result.ne[1])
          continue;
        const bool is_in_shard =
            whole.tensors[slot] != nullptr && whole.tensors[slot]->buffer == result.buffer;
        operand = operand.sliced(1, is_in_shard ? 0 : first_token, shard.ne[1]);
        if (is_in_shard) part.tensors[slot] = &shard;
      }
      if (Status added = add_by_shards(part); !added.ok()) return added;
      first_token += shard.ne[1];
    }
    return {};
  }

  // Adds the node, or a node for each shard of its weights.
  Status add_by_shards(const Translated& whole) {
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      if (whole.tensors[slot] == nullptr) continue;
      const std::span<const ggml_tensor> shards = device_.allocation_of(whole.tensors[slot]).shards;
      if (shards.empty()) continue;
      if (!can_shard(whole, slot)) {
        return Status::error(
            "{} is too large for one of the driver's buffers, and only weights can span several",
            whole.tensors[slot]->name);
      }
      uint32_t first_row = 0;
      for (const ggml_tensor& shard : shards) {
        if (Status added = add_node(for_shard(whole, slot, shard, first_row)); !added.ok()) return added;
        first_row += shard.ne[1];
      }
      return {};
    }
    return add_node(whole);
  }

  static Translated for_shard(Translated part, uint32_t slot, const ggml_tensor& shard, uint32_t first_row) {
    Operand& weights = part.node.operands[slot];
    const auto rows = static_cast<uint32_t>(shard.ne[1]);
    if (part.node.op == wire::Op::kMatmul) {
      part.node.operands[0] = part.node.operands[0].sliced(0, first_row, rows);
    } else {
      part.node.params = wire::Params::of(wire::Indexed{first_row, weights.shape[1] - first_row - rows});
    }
    weights = weights.reshaped({weights.shape[0], rows, weights.shape[2], weights.shape[3]});
    part.tensors[slot] = &shard;
    return part;
  }

  Status add_node(Translated translated) {
    compiler::Node& node = translated.node;
    for (uint32_t i = 0; i < wire::kSlots; ++i) {
      const uint32_t slot = (node.output_slots() + i) % wire::kSlots;  // inputs first
      if (!node.operands[slot]) continue;
      if (const wire::Tensor* temporary = translated.temporary(slot)) {
        bind_temporary(node, slot, *temporary);
      } else if (Status bound = bind(node, slot, *translated.tensors[slot]); !bound.ok()) {
        return bound;
      }
    }
    result_.graph.nodes.push_back(std::move(node));
    return {};
  }

  Status bind(compiler::Node& node, uint32_t slot, const ggml_tensor& tensor) {
    std::vector<compiler::Value>& values = result_.graph.values;
    const ggml_tensor* root = root_of(&tensor);
    const bool is_new = !latest_.contains(root);
    if (is_new) {
      if (Status added = add_value(*root); !added.ok()) return added;
    }
    Operand& operand = node.operands[slot];
    operand.offset += static_cast<std::byte*>(tensor.data) - static_cast<std::byte*>(root->data);
    operand.value = latest_[root];

    if (slot >= node.output_slots()) {
      // Matrices that were not marked as weights are tiled when a matmul first reads them.
      const bool is_leaf = (&tensor == root && tensor.op == GGML_OP_NONE) || is_filter_bank(*root);
      compiler::Value& value = values[operand.value];
      if (node.op == wire::Op::kMatmul && compiler::is_weight_slot(node.op, slot) && is_leaf &&
          value.storage.is_contiguous() && result_.graph.buffers[value.storage.buffer].persistent) {
        value.layout = compiler::Layout::kTiles;
      }
    } else if (const bool writes_all =
                   result_.graph.is_whole(operand) && node.op != wire::Op::kSetRows && !is_later_shard(node);
               !is_new || (&tensor != root && !writes_all)) {
      // This write follows another, or keeps some of what the memory held before the graph.
      values.push_back({.name = tensor.name,
                        .storage = values[operand.value].storage,
                        .base = writes_all ? kNone : operand.value});
      operand.value = latest_[root] = values.size() - 1;
    }
    return {};
  }

  void bind_temporary(compiler::Node& node, uint32_t slot, const wire::Tensor& storage) {
    std::vector<compiler::Value>& values = result_.graph.values;
    Operand& operand = node.operands[slot];
    const auto [latest, is_new] = latest_temporaries_.try_emplace(operand.value, kNone);
    if (is_new || slot < node.output_slots()) {
      const bool writes_all = operand.is_contiguous() && wire::extent(operand) == wire::extent(storage);
      temporaries_.push_back(values.size());
      values.push_back({.name = node.result_name + " (part)",
                        .storage = storage,
                        .base = writes_all ? kNone : latest->second});
      latest->second = temporaries_.back();
    }
    operand.value = latest->second;
  }

  Status allocate_temporaries() {
    if (temporaries_.empty()) return {};
    uint64_t bytes = 0;
    for (const ValueId id : temporaries_) {
      wire::Tensor& storage = result_.graph.values[id].storage;
      storage.buffer = result_.stores.size();
      bytes = std::max(bytes, storage.offset + wire::extent(storage));
    }
    std::unique_ptr<runtime::TensorStore>& store = device_.temporaries;
    if (store == nullptr || store->buffer().size() < bytes) {
      device_.plans.clear();
      store.reset();
      Result<std::unique_ptr<runtime::Buffer>> buffer = device_.engine()->allocate(bytes);
      if (!buffer.ok()) return buffer.status();
      store = std::make_unique<runtime::TensorStore>(std::move(*buffer));
    }
    result_.stores.push_back(store.get());
    result_.graph.buffers.push_back(runtime::info_of(store->buffer(), false));
    return {};
  }

  Status add_value(const ggml_tensor& root) {
    const Allocation allocation = device_.allocation_of(&root);
    if (allocation.store == nullptr) return Status::error("{} is not on this device", root.name);
    Result<wire::Tensor> storage = describe_storage(root);
    if (!storage.ok()) return storage.status();
    const size_t offset = static_cast<std::byte*>(root.data) - allocation.store->buffer().data();
    if (offset + wire::extent(*storage) > UINT32_MAX) return Status::error("buffers are limited to 4 GiB");
    storage->offset = static_cast<uint32_t>(offset);
    storage->buffer = std::ranges::find(result_.stores, allocation.store) - result_.stores.begin();
    if (storage->buffer == result_.stores.size()) {
      result_.stores.push_back(allocation.store);
      result_.graph.buffers.push_back(runtime::info_of(allocation.store->buffer(), allocation.persistent));
    }
    const bool is_tiled =
        storage->is_contiguous() && allocation.store->is_tiled(runtime::Matrices::of(*storage));
    latest_[&root] = result_.graph.values.size();
    result_.graph.values.push_back({.name = root.name,
                                    .storage = *storage,
                                    .layout = is_tiled ? compiler::Layout::kTiles : compiler::Layout::kRows});
    return {};
  }

  Device& device_;
  ImportedGraph result_;
  std::unordered_map<const ggml_tensor*, ValueId> latest_;  // by the tensor that owns the memory
  std::unordered_map<ValueId, ValueId>
      latest_temporaries_;  // of the node that is being added, by their index
  std::vector<ValueId> temporaries_;
};

void append_signature(const ggml_tensor& tensor, std::vector<uint64_t>& words) {
  words.insert(words.end(), {reinterpret_cast<uintptr_t>(&tensor), reinterpret_cast<uintptr_t>(tensor.data),
                             uint64_t{tensor.type} << 48 | uint64_t{tensor.op} << 32 |
                                 static_cast<uint32_t>(tensor.flags)});
  words.insert(words.end(), std::begin(tensor.ne), std::end(tensor.ne));
  words.insert(words.end(), std::begin(tensor.nb), std::end(tensor.nb));
}

}  // namespace

Result<ImportedGraph> import_graph(const ggml_cgraph& source, Device& device) {
  Importer importer(device);
  const ggml_tensor* product = nullptr;  // which was added with its IM2COL
  for (std::span<ggml_tensor*> rest = source.node_span(); !rest.empty(); rest = rest.subspan(1)) {
    const ggml_tensor* node = rest.front();
    if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) == 0 || node == product) continue;
    Result<std::vector<Translated>> nodes = translate(*node);
    std::string ops = ggml_op_desc(node);
    if (const ggml_tensor* found = find_product(source, rest)) {
      Result<std::vector<Translated>> both = translate_convolution(*node, *found);
      if (both.ok() && device.check_nodes(*both).ok()) {
        nodes = std::move(both);
        ops += "+MUL_MAT";
        node = product = found;
      }
    }
    if (const Status added = importer.add(std::move(nodes), ops, *node); !added.ok())
      return Status::error("{} ({}) cannot run: {}", ggml_op_desc(node), node->name, added.message());
  }
  return std::move(importer).finish(find_private_tensors(source));
}

void write_signature(const ggml_cgraph& source, std::vector<uint64_t>& words) {
  words.clear();
  for (const ggml_tensor* node : source.node_span()) {
    append_signature(*node, words);
    const auto params =
        std::bit_cast<std::array<uint64_t, GGML_MAX_OP_PARAMS / sizeof(uint64_t)>>(node->op_params);
    words.insert(words.end(), params.begin(), params.end());
    uint64_t present = 0;
    for (size_t i = 0; i < GGML_MAX_SRC; ++i) present |= uint64_t{node->src[i] != nullptr} << i;
    words.push_back(static_cast<uint64_t>(source.uses_of(node)) << 32 | present);
    for (const ggml_tensor* input : node->src) {
      if (input != nullptr) append_signature(*input, words);
    }
  }
}

bool can_shard(const Translated& translated, uint32_t slot) {
  const ggml_tensor& tensor = *translated.tensors[slot];
  return compiler::is_weight_slot(translated.node.op, slot) && tensor.op == GGML_OP_NONE &&
         tensor.view_src == nullptr;
}

}  // namespace hexatile::plugin
