#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/status.h"
#include "ggml.h"
#include "runtime/tensor_store.h"
#include "wire/program.h"

namespace hexatile::runtime {

std::optional<Type> type_of(ggml_type type);

// The tensor as a stack of matrices at `offset`, if it is a contiguous one of a known type.
std::optional<Matrices> as_matrices(const ggml_tensor& tensor, size_t offset);

// All or part of a ggml tensor, perhaps in another shape.
struct Operand {
  const ggml_tensor* tensor = nullptr;
  size_t offset = 0;  // from the tensor's data
  std::array<int64_t, 4> shape{};
  std::array<size_t, 4> stride{};

  Operand() = default;
  Operand(const ggml_tensor* whole);

  explicit operator bool() const { return tensor != nullptr; }
  bool is_contiguous() const;
  // The same bytes from `at` on, as a contiguous tensor of this shape.
  Operand reshaped(const std::array<int64_t, 4>& new_shape, size_t at = 0) const;
  // Entries [first, first + count) of one dimension.
  Operand sliced(size_t axis, int64_t first, int64_t count) const;

  // These need an allocated graph.
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(tensor->data) + offset; }
  bool overlaps(const Operand& other) const;
  bool same_place(const Operand& other) const;

  // With its offset and buffer still to be filled in.
  Result<wire::Tensor> to_wire() const;
};

// A command whose tensors are still ggml's.
struct Step {
  wire::Op op;
  wire::Params params;
  std::array<Operand, wire::kSlots> slots;
  std::vector<const ggml_tensor*> nodes;  // that it computes
  bool is_partial = false;                // other steps compute the rest of its node
};

// Whether a slot's tensor may be tiled, and may span several buffers.
constexpr bool holds_weights(wire::Op op, uint32_t slot) {
  return op == wire::Op::kMatmul ? slot >= wire::Matmul::kWeights && slot < wire::Matmul::kBias
                                 : op == wire::Op::kGetRows && slot == wire::Indexed::kTable;
}

}  // namespace hexatile::runtime
