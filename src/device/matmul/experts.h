#pragma once

#include <cstdint>
#include <span>

#include "device/matmul/projection.h"
#include "device/op.h"

namespace hexatile::device {

// The tokens of a mixture of experts, grouped by the expert that they chose. The table takes the end of the
// workspace.
class ExpertGroups {
 public:
  static uint64_t table_bytes(const Operands& matmul);

  // Refers to the table. Without expert ids there is none.
  ExpertGroups(const Context& context, const Operands& matmul);

  // Fills the table, keeping each expert's tokens in order. A bad id fails the run and is left out.
  void sort(Context& context, const Operands& matmul) const;

  std::span<const TokenIndex> tokens_of(uint32_t expert) const {
    const uint32_t begin = expert == 0 ? 0 : ends_[expert - 1];
    return {indices_ + begin, ends_[expert] - begin};
  }

 private:
  static constexpr uint32_t kMaxParts = 8;  // that are counted and placed in parallel

  uint32_t* ends_;
  TokenIndex* indices_;
};

}  // namespace hexatile::device
