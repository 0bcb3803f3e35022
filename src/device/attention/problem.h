#pragma once

#include <cstdint>

#include "device/op.h"
#include "kernels/attention.h"

namespace hexatile::device::attention {

// Operands that have passed the op's check. The rows of a KV head are its query heads, token by token.
class Problem {
 public:
  explicit Problem(const Operands& operands);

  // Describes those rows of a KV head, and returns the end of what it wrote.
  kernels::QueryRow* describe(uint32_t sequence, uint32_t kv_head, Interval rows, kernels::QueryRow* next) const;
  // The first cell of `keys` or `values` for a KV head.
  const std::byte* cells_of(const View& cache, uint32_t sequence, uint32_t kv_head) const {
    return cache.row(0, kv_head, sequence / (sequences / cache.shape[3]));
  }
  // Whether both caches have types that the NPU expands without going through floats.
  bool has_packed_types() const;

  const View& out;
  const View& query;
  const View& keys;
  const View& values;
  const View& mask;
  const View& sinks;
  uint32_t tokens;
  uint32_t sequences;
  uint32_t cells;
  uint32_t kv_heads;
  uint32_t group;  // query heads of each KV head
  uint32_t head_rows;

  kernels::HeadShape shape() const;

 private:
  wire::Attention params_;
};

}  // namespace hexatile::device::attention
