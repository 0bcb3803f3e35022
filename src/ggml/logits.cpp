// llama.cpp sizes its compute buffer for the logits of a whole batch: 512 MiB at a vocabulary of 262,144,
// which a driver pins and maps. A chat needs those of one token, or of a few. So the logits are given an
// address before ggml's allocator sees them, in a spanning buffer that gets memory only for the graphs that
// run.
#include <algorithm>

#include "base/device_description.h"
#include "ggml/device.h"

namespace hexatile::plugin {
namespace {

// A bias, a scale or soft-capping.
bool adjusts_logits(const ggml_tensor& node) {
  const bool is_binary = is_op(node, "ADD") || is_op(node, "MUL");
  return is_op(node, "SCALE") || is_op(node, "UNARY") || (is_binary && node.src[1]->op == GGML_OP_NONE);
}

}  // namespace

bool is_logits(const ggml_tensor& tensor) {
  const ggml_tensor* node = &tensor;
  while (node->view_src == nullptr && adjusts_logits(*node)) node = node->src[0];
  if (!is_op(*node, "MUL_MAT") || !ggml_is_matrix(node)) return false;
  const std::string_view weights = node->src[0]->name;
  return weights == "output.weight" || weights == "token_embd.weight";
}

void place_logits(const ggml_cgraph& split, ggml_backend_buffer_t logits) {
  const std::span<ggml_tensor*> nodes = split.node_span();
  const auto last = std::ranges::find_if(
      nodes, [](const ggml_tensor* node) { return std::string_view(node->name) == "result_output"; });
  // Only the host may read them, because no other op can take a tensor that is in shards.
  if (last == nodes.end() || !is_logits(**last) || (*last)->data != nullptr || split.uses_of(*last) != 0)
    return;
  auto first = last;
  for (; !is_op(**first, "MUL_MAT"); --first) {
    const ggml_tensor* source = (*first)->src[0];
    if (first == nodes.begin() || first[-1] != source || split.uses_of(source) != 1 ||
        (source->flags & GGML_TENSOR_FLAG_OUTPUT) != 0)
      return;
  }
  for (ggml_tensor* node : std::span(first, last + 1)) {
    node->buffer = logits;
    node->data = ggml_backend_buffer_get_base(logits);
  }
}

Status allocate_logits(const ggml_cgraph& split, ggml_backend_buffer_t logits) {
  const auto nodes = split.node_span();
  const auto found = std::find_if(nodes.rbegin(), nodes.rend(),
                                  [&](const ggml_tensor* node) { return node->buffer == logits; });
  if (found == nodes.rend() || ggml_is_empty(*found)) return {};
  const Status status = split_into_shards(**found, device_description::kLogitsRowStep);
  if (status.ok()) return {};
  return Status::error("cannot allocate the logits of {} tokens: {}", (*found)->ne[1], status.message());
}

}  // namespace hexatile::plugin
