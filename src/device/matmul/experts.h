#pragma once

#include <cstdint>
#include <span>

#include "device/matmul/projection.h"
#include "device/op.h"

namespace hexatile::device {

// The tokens of a mixture of experts, grouped by the expert that they chose.
class ExpertGroups {
 public:
  static uint64_t table_bytes(const View& ids, uint32_t experts);

  // Sorts into `table`. A bad id fails the run and is left out.
  ExpertGroups(Context& context, const View& ids, const View& input, uint32_t experts, std::byte* table);

  std::span<const TokenIndex> tokens_of(uint32_t expert) const {
    const uint32_t begin = expert == 0 ? 0 : ends_[expert - 1];
    return {indices_ + begin, ends_[expert] - begin};
  }

  // The first expert from this one on that has tokens, or the count of experts.
  uint32_t next_used(uint32_t expert) const {
    while (expert < experts_ && tokens_of(expert).empty()) ++expert;
    return expert;
  }

 private:
  uint32_t experts_;
  uint32_t* ends_;
  TokenIndex* indices_;
};

}  // namespace hexatile::device
