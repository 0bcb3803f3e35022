#include "ggml/abi.h"

#include <ggml-cpp.h>

#include <bit>
#include <numeric>

namespace hexatile::plugin {
namespace {

constexpr size_t kWord = sizeof(void*);

// The entries of a buffer type's table, by the version of the backend API.
constexpr size_t kApi2Entries = 6;
constexpr size_t kApi3Entries = 8;

// The index of the word of an object that one of ggml's getters returns.
template <class Object, class Field>
size_t word_read_by(Field* (*getter)(Object*)) {
  std::array<uintptr_t, 256> indices{};
  std::iota(indices.begin(), indices.end(), 0);
  return reinterpret_cast<uintptr_t>(getter(reinterpret_cast<Object*>(indices.data())));
}

bool tables_match() {
  const size_t entries = word_read_by(ggml_backend_buft_get_device);
  return (entries == kApi2Entries || entries == kApi3Entries) &&
         word_read_by(ggml_backend_get_device) == offsetof(ggml_backend, device) / kWord &&
         word_read_by(ggml_backend_dev_backend_reg) == offsetof(ggml_backend_device, registry) / kWord;
}

// The table may have grown at its end. An entry that was inserted earlier would have moved `clear`.
bool buffers_match() {
  if (buffer_table_bytes() > sizeof(BufferTable)) return false;
  static thread_local bool was_cleared;
  was_cleared = false;
  std::array<Unused, sizeof(BufferTable) / kWord> ignored{};
  ignored.fill([] {});
  auto table = std::bit_cast<BufferTable>(ignored);
  table.clear = [](ggml_backend_buffer_t, uint8_t) { was_cleared = true; };

  constexpr size_t kSize = 12345;
  const ggml_backend_buffer_ptr buffer(ggml_backend_buffer_init(nullptr, table, &table, kSize));
  ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_COMPUTE);
  ggml_backend_buffer_clear(buffer.get(), 0);
  const BufferFields& fields = fields_of(buffer.get());
  return was_cleared && fields.context == &table && fields.size == kSize &&
         fields.usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE;
}

// Has ggml build a graph of two nodes, and reads it back.
bool graphs_match() {
  constexpr size_t kObjectHeader = 32;
  constexpr int kCapacity = 8;
  if (ggml_tensor_overhead() != kObjectHeader + sizeof(ggml_tensor)) return false;
  const ggml_context_ptr context(ggml_init({.mem_size = size_t{64} * 1024, .no_alloc = true}));
  ggml_tensor* const leaf = ggml_new_tensor_2d(context.get(), GGML_TYPE_F16, 4, 3);
  ggml_tensor* const scaled = ggml_scale(context.get(), leaf, 2);
  ggml_tensor* const view = ggml_transpose(context.get(), scaled);
  ggml_cgraph* const graph = ggml_new_graph_custom(context.get(), kCapacity, false);
  ggml_build_forward_expand(graph, view);

  const bool tensors_match =
      leaf->type == GGML_TYPE_F16 && leaf->ne[1] == 3 && leaf->nb[1] == 8 && leaf->op == GGML_OP_NONE &&
      scaled->src[0] == leaf && std::bit_cast<float>(scaled->op_params[0]) == 2 &&
      (scaled->flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && view->view_src == scaled &&
      std::string_view(view->name).ends_with("(transposed)") && is_op(*scaled, "SCALE");
  // ggml puts these arrays after the graph, in this order.
  const auto follows = [](auto* array, auto* end) {
    return reinterpret_cast<uintptr_t>(array) == reinterpret_cast<uintptr_t>(end);
  };
  return tensors_match && graph->capacity == kCapacity && graph->node_count == 2 && graph->leaf_count == 1 &&
         follows(graph->nodes, graph + 1) && follows(graph->leaves, graph->nodes + kCapacity) &&
         follows(graph->use_counts, graph->leaves + kCapacity) && graph->nodes[1] == view &&
         graph->uses_of(scaled) == 1 && graph->uses_of(view) == 0;
}

}  // namespace

int api_version() { return word_read_by(ggml_backend_buft_get_device) == kApi2Entries ? 2 : 3; }

size_t buffer_table_bytes() {
  static const size_t bytes = word_read_by(ggml_backend_buffer_get_type) * kWord;
  return bytes;
}

ggml_backend_buffer_type make_buffer_type(const BufferTypeTable& table, ggml_backend_dev_t device) {
  const auto word = [](auto* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  // Version 3 put an optional entry after alloc_buffer, and another after the last one that we fill.
  const bool is_3 = api_version() == 3;
  ggml_backend_buffer_type type{{word(table.get_name), word(table.alloc_buffer)}};
  type.words[is_3 ? 3 : 2] = word(table.get_alignment);
  type.words[is_3 ? 4 : 3] = word(table.get_max_size);
  type.words[is_3 ? kApi3Entries : kApi2Entries] = word(device);
  return type;
}

void allow_mapped_files(ggml_backend_dev_props& props) {
  // mmap_support is the fifth flag since ggml 0.20. Before that, this byte is padding.
  constexpr size_t kOffset = offsetof(ggml_backend_dev_props, caps) + 4;
  static_assert(kOffset < sizeof props);
  reinterpret_cast<unsigned char*>(&props)[kOffset] = 1;
}

Status check_layouts() {
  if (!tables_match()) return Status::error("its backend tables have changed");
  if (!buffers_match()) return Status::error("its buffers have changed");
  if (!graphs_match()) return Status::error("its tensors or graphs have changed");
  return {};
}

}  // namespace hexatile::plugin
