#include "runtime/graph/step.h"

#include <algorithm>
#include <string_view>

namespace hexatile::runtime {
namespace {

size_t extent(const Operand& operand) {
  const ggml_type type = operand.tensor->type;
  size_t bytes = ggml_type_size(type) + (operand.shape[0] / ggml_blck_size(type) - 1) * operand.stride[0];
  for (size_t axis = 1; axis < 4; ++axis) bytes += (operand.shape[axis] - 1) * operand.stride[axis];
  return bytes;
}

// The stride of a dimension with one entry means nothing.
bool same_strides(const Operand& a, const Operand& b) {
  for (size_t axis = 0; axis < 4; ++axis) {
    if (a.shape[axis] != 1 && a.stride[axis] != b.stride[axis]) return false;
  }
  return true;
}

}  // namespace

std::optional<Type> type_of(ggml_type type) {
  static const auto table = [] {
    std::array<std::optional<Type>, GGML_TYPE_COUNT> types;
    for (size_t theirs = 0; theirs < types.size(); ++theirs) {
      const char* name = ggml_type_name(static_cast<ggml_type>(theirs));
      for (size_t ours = 0; name != nullptr && ours < kTypes.size(); ++ours) {
        if (std::string_view(name) == kTypes[ours].name) types[theirs] = static_cast<Type>(ours);
      }
    }
    return types;
  }();
  return static_cast<size_t>(type) < table.size() ? table[type] : std::nullopt;
}

std::optional<Matrices> as_matrices(const ggml_tensor& tensor, size_t offset) {
  const std::optional<Type> type = type_of(tensor.type);
  if (!type || !ggml_is_contiguous(&tensor) || ggml_is_empty(&tensor) ||
      ggml_nelements(&tensor) > UINT32_MAX) {
    return std::nullopt;
  }
  return Matrices{offset, *type, static_cast<uint32_t>(tensor.ne[0]), static_cast<uint32_t>(tensor.ne[1]),
                  static_cast<uint32_t>(tensor.ne[2] * tensor.ne[3])};
}

Operand::Operand(const ggml_tensor* whole) : tensor(whole) {
  if (whole == nullptr) return;
  std::ranges::copy(whole->ne, shape.begin());
  std::ranges::copy(whole->nb, stride.begin());
}

bool Operand::is_contiguous() const { return same_strides(*this, reshaped(shape)); }

Operand Operand::reshaped(const std::array<int64_t, 4>& new_shape, size_t at) const {
  Operand result = *this;
  result.offset += at;
  result.shape = new_shape;
  result.stride[0] = ggml_type_size(tensor->type);
  result.stride[1] = result.stride[0] * (new_shape[0] / ggml_blck_size(tensor->type));
  for (size_t axis = 2; axis < 4; ++axis) result.stride[axis] = result.stride[axis - 1] * new_shape[axis - 1];
  return result;
}

Operand Operand::sliced(size_t axis, int64_t first, int64_t count) const {
  Operand result = *this;
  result.offset += (axis == 0 ? first / ggml_blck_size(tensor->type) : first) * stride[axis];
  result.shape[axis] = count;
  return result;
}

bool Operand::overlaps(const Operand& other) const {
  return *this && other && address() < other.address() + extent(other) &&
         other.address() < address() + extent(*this);
}

bool Operand::same_place(const Operand& other) const {
  return *this && other && address() == other.address() && tensor->type == other.tensor->type &&
         shape == other.shape && same_strides(*this, other);
}

Result<wire::Tensor> Operand::to_wire() const {
  const std::optional<Type> type = type_of(tensor->type);
  if (!type) return Status::error("type {} has no kernels", ggml_type_name(tensor->type));
  wire::Tensor result{.type = *type};
  for (size_t axis = 0; axis < 4; ++axis) {
    if (shape[axis] > UINT32_MAX || (shape[axis] > 1 && stride[axis] > UINT32_MAX)) {
      return Status::error("tensors are limited to 4 GiB");
    }
    result.shape[axis] = static_cast<uint32_t>(shape[axis]);
    result.stride[axis] = stride[axis] > UINT32_MAX ? 0 : static_cast<uint32_t>(stride[axis]);
  }
  if (const char* reason = wire::check_tensor(result, UINT32_MAX)) return Status::error("{}", reason);
  return result;
}

}  // namespace hexatile::runtime
