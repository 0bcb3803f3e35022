#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "compiler/graph.h"
#include "ggml/abi.h"

namespace hexatile::plugin {

std::optional<Type> type_of(ggml_type type);

// A tensor's type, shape and strides, or why the device cannot take them. Its offset and buffer are 0.
Result<wire::Tensor> describe(const ggml_tensor& tensor);

// A node of our graph whose operands are not yet bound to values. They are views of these ggml tensors.
struct Translated {
  compiler::Node node;
  std::array<const ggml_tensor*, wire::kSlots> tensors{};
};

// The nodes that compute one of ggml's: none for a view. Whether a kernel can run them is a separate
// question.
Result<std::vector<Translated>> translate(const ggml_tensor& tensor);

// The ops that have a translation, as ggml_op_desc() names them.
std::vector<std::string_view> translated_ops();

// Whether the tensor's op only reinterprets its source.
bool is_view(const ggml_tensor& tensor);

// The tensor that owns the memory of a view or of an in-place result.
inline const ggml_tensor* root_of(const ggml_tensor* tensor) {
  return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

}  // namespace hexatile::plugin
