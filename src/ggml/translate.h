#pragma once

#include <memory>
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

// Whether the tensor has the shape of a convolution's filters: a few taps, channels, and last the filters.
bool is_filter_bank(const ggml_tensor& tensor);
// As describe(), in the shape in which a matmul would read the tensor: a filter bank has a filter in each
// row.
Result<wire::Tensor> describe_storage(const ggml_tensor& tensor);

// A node of our graph whose operands are not yet bound to values. They are views of these ggml tensors.
// Where there is none, the operand's `value` is an index into the temporaries.
struct Translated {
  compiler::Node node;
  std::array<const ggml_tensor*, wire::kSlots> tensors{};
  // Those of all the nodes that compute one of ggml's. Their offsets are in Device::temporaries.
  std::shared_ptr<const std::vector<wire::Tensor>> temporaries;

  const wire::Tensor* temporary(uint32_t slot) const {
    return node.operands[slot] && tensors[slot] == nullptr ? &(*temporaries)[node.operands[slot].value]
                                                           : nullptr;
  }
};

// The nodes that compute one of ggml's: none for a view. Whether a kernel can run them is a separate
// question.
Result<std::vector<Translated>> translate(const ggml_tensor& tensor);

// The nodes that compute a MUL_MAT of two matrices, one of which is all of an IM2COL, without that one.
Result<std::vector<Translated>> translate_convolution(const ggml_tensor& unfolded,
                                                      const ggml_tensor& product);

// The ops that have a translation, as ggml_op_desc() names them.
std::vector<std::string_view> translated_ops();

// Whether the tensor's op only reinterprets its source.
bool is_view(const ggml_tensor& tensor);

// The tensor that owns the memory of a view or of an in-place result.
inline const ggml_tensor* root_of(const ggml_tensor* tensor) {
  return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

}  // namespace hexatile::plugin
