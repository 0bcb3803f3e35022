#include <algorithm>

#include "ggml/import.h"

namespace hexatile::plugin {
namespace {

bool is_weight_matmul(const ggml_tensor& node) {
  return (is_op(node, "MUL_MAT") || is_op(node, "MUL_MAT_ID")) && node.src[0]->op == GGML_OP_NONE;
}

// 2 if the next node adds a bias to this matmul, else 1.
size_t length_with_bias(std::span<ggml_tensor*> nodes, size_t index) {
  if (index + 1 == nodes.size()) return 1;
  const ggml_tensor& next = *nodes[index + 1];
  const bool adds = is_op(next, "ADD") || (is_op(next, "ADD_ID") && next.src[2] == nodes[index]->src[2]);
  return adds && next.src[0] == nodes[index] && next.src[1]->op == GGML_OP_NONE ? 2 : 1;
}

// Whether a node changes, in place, something that one of `readers` reads.
bool changes_a_source(const ggml_tensor& node, std::span<ggml_tensor* const> readers) {
  if (node.view_src == nullptr || is_view(node)) return false;
  return std::ranges::any_of(readers, [&](const ggml_tensor* reader) {
    return std::ranges::any_of(reader->src, [&](const ggml_tensor* source) {
      return source != nullptr && (source == node.view_src || source->view_src == node.view_src);
    });
  });
}

}  // namespace

void group_sibling_matmuls(std::span<ggml_tensor*> nodes) {
  // In nodes: enough to cross the norms and RoPE of Q and K.
  constexpr size_t kMaxDistance = 32;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const ggml_tensor& first = *nodes[index];
    if (!is_weight_matmul(first)) continue;
    const size_t place = index + length_with_bias(nodes, index);
    for (size_t later = place; later < std::min(nodes.size(), place + kMaxDistance); ++later) {
      const ggml_tensor& node = *nodes[later];
      if (!is_weight_matmul(node) || node.src[1] != first.src[1] || node.src[2] != first.src[2]) continue;
      const std::span<ggml_tensor*> moved = nodes.subspan(later, length_with_bias(nodes, later));
      const std::span<ggml_tensor*> passed = nodes.subspan(place, later - place);
      if (std::ranges::none_of(passed,
                               [&](const ggml_tensor* other) { return changes_a_source(*other, moved); })) {
        std::rotate(passed.data(), moved.data(), moved.data() + moved.size());
      }
      break;
    }
  }
}

}  // namespace hexatile::plugin
